package main

import (
	"fmt"
	"os"
	"os/exec"
	"time"
)

// process is a program that runs until it is killed.
type process struct {
	command *exec.Cmd
	began   time.Time
	ended   chan struct{}
	log     string
}

func start(command *exec.Cmd) (*process, error) {
	log, err := os.CreateTemp(command.Dir, "log-")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	command.Stdout, command.Stderr = log, log
	p := &process{command: command, began: time.Now(), ended: make(chan struct{}), log: log.Name()}
	if err := command.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = command.Wait() // it is killed, or await tells
		close(p.ended)
	}()
	return p, nil
}

// await returns once something holds, and fails if the process ends first or time runs out.
func (p *process) await(most time.Duration, holds func() bool) error {
	for deadline := time.Now().Add(most); !holds(); {
		select {
		case <-p.ended:
			deadline = time.Time{}
		case <-time.After(50 * time.Millisecond):
		}
		if time.Now().After(deadline) && !holds() {
			return fmt.Errorf("%s did not get there:\n%s", p.command, p.said())
		}
	}
	return nil
}

func (p *process) said() string {
	text, _ := os.ReadFile(p.log) // start has made it
	return string(text)
}

// kill returns the cost so far.
func (p *process) kill() cost {
	wall := time.Since(p.began)
	_ = p.command.Process.Kill() // it may have ended
	<-p.ended
	return costOf(p.command.ProcessState, wall)
}
