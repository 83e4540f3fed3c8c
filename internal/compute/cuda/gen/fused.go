package main

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// built is what fused/build.py prints.
type built struct {
	Kernels []struct {
		Name, Doc  string
		Parameters [][2]string // the name and the kind of each
	}
	Variants []struct {
		Name, Kernel, Dtype                                            string
		Capability, Threads, Shared, Hidden, Size, Own, Other, Dropout int
	}
}

// kinds has the Go type of each kind in fused/operands.py, and the statement that passes it.
var kinds = map[string][2]string{
	"Values":  {"Tensor", "putTensor(on, %s, variant.dtype, writes)"},
	"Floats":  {"Tensor", "putTensor(on, %s, dtype.Float32, writes)"},
	"Updated": {"Tensor", "putTensor(on, %s, dtype.Float32, updates)"},
	"Bfloats": {"Tensor", "putTensor(on, %s, dtype.BF16, writes)"},
	"Doubles": {"Span[float64]", "putSpan(on, %s, writes)"},
	"Ints":    {"Span[int32]", "putSpan(on, %s, reads)"},
	"Keys":    {"Span[uint64]", "putSpan(on, %s, reads)"},
	"int":     {"int", "put(on, int32(%s))"},
	"Eights":  {"int", "put(on, int32(%s))"},
	"Fours":   {"int", "put(on, int32(%s))"},
	"Flag":    {"bool", "put(on, flag(%s))"},
	"float":   {"float32", "put(on, %s)"},
}

func camelCase(name string) string {
	words := strings.Split(name, "_")
	for i := 1; i < len(words); i++ {
		words[i] = exported(words[i])
	}
	return strings.Join(words, "")
}

func declareFused(b built, sources string) string {
	var out strings.Builder
	fmt.Fprintf(&out, header, sources)
	for _, k := range b.Kernels {
		params, body := "variant *kernel, items, layers int", ""
		for _, p := range k.Parameters {
			params += ", " + camelCase(p[0]) + " " + kinds[p[1]][0]
			body += fmt.Sprintf(kinds[p[1]][1], camelCase(p[0])) + "\n"
		}
		fmt.Fprintf(&out, "// %s %s\nfunc (on *Stream) %[1]s(%[3]s) {\n%son.launch(variant, items, layers)\n}\n\n",
			camelCase("fused_"+k.Name), k.Doc, params, body)
	}
	out.WriteString("var fusedKernels = [...]kernel{\n")
	for _, v := range b.Variants {
		fmt.Fprintf(
			&out,
			"{name: %q, threads: %d, items: %d, others: %d, entry: %q, family: %q, dtype: dtype.%s, size: %d, dropout: %t, "+
				"capability: %d, shared: %d, hidden: %d},\n",
			v.Name,
			v.Threads,
			max(v.Own, 1),
			v.Other,
			v.Kernel,
			strings.Replace(v.Name, v.Kernel, strings.Split(v.Kernel, "_")[0], 1),
			map[string]string{"bf16": "BF16", "fp32": "Float32"}[v.Dtype],
			v.Size,
			v.Dropout != 0,
			v.Capability,
			v.Shared,
			v.Hidden,
		)
	}
	return out.String() + "}\n"
}

// generateFused takes half a minute, so it does nothing if the sources are those of the last time.
func generateFused() error {
	const declarations = "fused_kernels.go"
	python, err := readAll("fused/*.py")
	own, ownErr := readAll("gen/fused.go")
	installer, installerErr := readAll("../../../.ci/cuda")
	sources := fmt.Sprintf("fused (%.8x)", sha256.Sum256([]byte(python+own+installer)))
	if old, _ := readAll(declarations); cmp.Or(err, ownErr, installerErr) != nil || strings.Contains(old, sources) {
		return cmp.Or(err, ownErr, installerErr)
	}
	command := exec.Command("../../../bench/peers/python", "fused/build.py", filepath.Join(tools, "bin", "ptxas"),
		"fused.zip")
	command.Stderr = os.Stderr
	command.Env = append(os.Environ(), "PYTHONPATH="+tools+"/python", "TRITON_CACHE_DIR="+tools+"/cache")
	out, err := command.Output()
	var b built
	if err := cmp.Or(err, json.Unmarshal(out, &b)); err != nil {
		return fmt.Errorf("building the fused kernels: %w", err)
	}
	return writeGo(declarations, declareFused(b, sources))
}
