# By default this is the command, which also serves as a worker's binary:
#   docker build -t sluice .
#   docker run --rm -v "$PWD:/data" --user "$(id -u)" sluice ingest orders.yaml events/
# With --target worker it is an image for Flink or Dataflow. Beam's boot loader, its entry point, runs the
# binary that a job has staged; submit jobs from the same image with --entrypoint sluice.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN make build BUILDFLAGS='$(GUIDED)'

# The tag must be the version of Beam in go.mod.
FROM apache/beam_go_sdk:2.77.0 AS worker
COPY --from=build /src/bin/sluice /usr/local/bin/sluice

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /src/bin/sluice /usr/local/bin/sluice
WORKDIR /data
ENTRYPOINT ["/usr/local/bin/sluice"]
