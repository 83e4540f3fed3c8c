package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gyre/gyre/internal/cluster/machine"
	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/internal/compute/doctor"
	"github.com/gyre/gyre/internal/compute/gpus"
	"github.com/gyre/gyre/internal/compute/kernel"
	"github.com/gyre/gyre/internal/httpapi"
)

func doctorCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "doctor", Short: "Report this machine's GPUs, hold each to the CPU, and time a step", Args: cobra.NoArgs,
		Example: "  gyre doctor --gpu",
	}
	needed := command.Flags().Bool("gpu", false, "fail if there is no GPU")
	one := command.Flags().Bool("first-gpu", false, "")
	_ = command.Flags().MarkHidden("first-gpu")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if *one {
			return checkGPU()
		}
		step, err := doctor.TimeStep(false)
		if err != nil {
			return err
		}
		fmt.Printf("Gyre %s on %s/%s, with %v\n%s on one core\n%s\n\n", version(), runtime.GOOS, runtime.GOARCH,
			machine.Resources(), stepText(step), bf16Text())
		found, err := gpus.Find()
		if err != nil && *needed {
			return err
		} else if err != nil {
			_, err = fmt.Println(printable(err.Error()))
			return err
		}
		reportLibraries(found)

		// A process has one GPU, so each gets its own.
		self, err := os.Executable()
		failed := 0
		for i, g := range found.List() {
			fmt.Printf("GPU %d, %s\n", i, g.GetUuid())
			check := exec.CommandContext(command.Context(), self, "doctor", "--first-gpu")
			check.Env, check.Stdout, check.Stderr = append(os.Environ(), gpus.VisibleVar+"="+g.GetUuid()), os.Stdout,
				os.Stderr
			if g.GetFault() != "" || check.Run() != nil {
				failed++
			}
		}
		if failed > 0 {
			return cmp.Or(err, fmt.Errorf("%d of %s cannot be trained on", failed, counted(int64(found.Len()), "GPU")))
		}
		return nil
	}
	return command
}

func stepText(step time.Duration) string {
	return fmt.Sprintf("a step of mlp:256,256 on %d rows takes %.3g ms", doctor.TimedRows, 1e3*step.Seconds())
}

func bf16Text() string {
	switch {
	case kernel.HasAMX():
		return "bf16 on the CPU uses AMX"
	case kernel.HasBF16():
		return "bf16 on the CPU uses AVX512-BF16"
	}
	return "bf16 on the CPU falls back to float32"
}

func reportLibraries(found *gpus.Set) {
	var text table
	orWhy := func(fact string, err error) string {
		if err != nil {
			return err.Error()
		}
		return fact
	}
	nccl, err := cuda.NCCL()
	text.row("driver", found.Driver)
	text.row("cuBLAS", orWhy(cuda.BLAS()))
	text.row("cuDNN", orWhy(cuda.CuDNN()))
	text.row("NCCL", orWhy(fmt.Sprintf("%d.%d.%d", nccl/10000, nccl/100%100, nccl%100), err))
	text.row()
	name, _ := os.Hostname()
	gpuRows(&text, httpapi.NodeStatus{Name: name, GPUs: httpapi.DescribeGPUs(found.List(), nil)})
	fmt.Print(text.String())
}

// checkFusedKernels fails only if a check cannot be made, since a plain kernel takes the place of one that is wrong.
func checkFusedKernels(device *cuda.Device) error {
	verdicts, err := device.CheckAll()
	passed := 0
	for _, v := range verdicts {
		switch {
		case v.Err == nil:
			passed++
		case errors.Is(v.Err, cuda.ErrMismatch):
			fmt.Printf("  UNUSED  %s: %v\n", v.Name, v.Err)
		default:
			return v.Err
		}
	}
	fmt.Printf("  %d of %d fused kernels and libraries agree with the plain kernels\n", passed, len(verdicts))
	return err
}

func checkGPU() error {
	device, err := cuda.Open()
	if err != nil {
		return err
	}
	fmt.Printf("  compute capability %d.%d, CUDA %s\n", device.Capability/10, device.Capability%10,
		cuda.Version(device.Driver))
	if err := checkFusedKernels(device); err != nil {
		return err
	}
	var wrong error
	for _, c := range doctor.Cases() {
		if gap, err := c.Check(); err != nil {
			wrong = errors.New("this GPU does not compute what the CPU does")
			fmt.Printf("  FAILED  %s: %v\n", c.Name, err)
		} else {
			fmt.Printf("  ok      %s (within %.0e)\n", c.Name, gap)
		}
	}
	if wrong != nil {
		return wrong
	}
	launched, others := device.Kernels()
	if fmt.Printf("  %d of %d plain kernels ran\n", len(launched), len(launched)+len(others)); len(others) > 0 {
		fmt.Println("  not run:", strings.Join(others, ", "))
	}
	step, err := doctor.TimeStep(true)
	if err == nil {
		fmt.Printf("  %s\n", stepText(step))
	}
	return err
}
