# A worker for Flink or Dataflow. Beam's boot loader, the entry point, runs the binary that a job has staged.
# The one built here submits jobs from the same image, with --entrypoint sluice.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN make build

# The tag must be the version of Beam in go.mod.
FROM apache/beam_go_sdk:2.77.0
COPY --from=build /src/bin/sluice /usr/local/bin/sluice
