package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// emitter collects the output for one target. Its methods hide the differences
// between the targets. Operands are in Go's order, with the destination last.
type emitter struct {
	target
	code, decls strings.Builder
	fields      []string // of the set's literal
	constants   []uint32

	// The state of the element-wise loop being emitted.
	partial bool     // loads and stores are limited to the tail's lanes
	hoisted []string // scalars broadcast ahead of the loop
}

// Predicates of VCMPPS, named for when they hold. All are true of NaN.
const (
	unordered    = "$0x03"
	notLess      = "$0x15"
	notLessEqual = "$0x16"
)

func (g *emitter) op(name string, operands ...string) {
	fmt.Fprintln(&g.code, "\t"+strings.TrimSpace(name+" "+strings.Join(operands, ", ")))
}

func (g *emitter) label(name string) { fmt.Fprintf(&g.code, "%s:\n", name) }

// loop is a label that starts a hot loop.
func (g *emitter) loop(name string) {
	g.op("PCALIGN", "$32")
	g.label(name)
}

// function starts a routine and returns its Go name. Every parameter must be a
// slice, a pointer or an int, but the last may be a float32.
func (g *emitter) function(name string, frame int, params ...string) string {
	name += strings.ToUpper(g.name)
	size := 0
	for _, p := range params {
		switch {
		case strings.Contains(p, " []"):
			size += 24
		case strings.HasSuffix(p, " float32"):
			size += 4
		default:
			size += 8
		}
	}
	fmt.Fprintf(&g.decls, "\n//go:noescape\nfunc %s(%s)\n", name, strings.Join(params, ", "))
	fmt.Fprintf(&g.code, "\nTEXT ·%s(SB), NOSPLIT, $%d-%d\n", name, frame, size)
	return name
}

// routine starts the function that fills the set's field of the same name.
func (g *emitter) routine(name string, params ...string) {
	g.field(name, g.function(name, 0, params...))
}

func (g *emitter) field(name string, value any) {
	g.fields = append(g.fields, fmt.Sprintf("%s: %v,", name, value))
}

func (g *emitter) ret() {
	g.op("VZEROUPPER")
	g.op("RET")
}

func imm(n int) string { return fmt.Sprintf("$%d", n) }

func at(offset int, address string) string {
	if offset == 0 {
		return address
	}
	return fmt.Sprint(offset, address)
}

func (g *emitter) vec(i int) string { return fmt.Sprint(g.prefix, i) }

func (g *emitter) vectorBytes() int { return 4 * g.lanes }

func (g *emitter) zero(v string) { g.op("VXORPS", v, v, v) }

// tailMask is where AVX2 keeps the mask that AVX-512 keeps in K1.
const tailMask = "Y15"

// setTail makes partial loads and stores touch only the first CX lanes, from
// one to all of them. It overwrites CX and AX.
func (g *emitter) setTail() {
	if g.target == avx512 {
		g.op("MOVL", "$1", "AX")
		g.op("SHLL", "CX", "AX")
		g.op("DECL", "AX")
		g.op("KMOVW", "AX", "K1")
		return
	}
	g.op("LEAQ", "window<>+32(SB)", "AX")
	g.op("NEGQ", "CX")
	g.op("VMOVUPS", "(AX)(CX*4)", tailMask)
}

// load reads a vector. If it is partial, the other lanes become zero.
func (g *emitter) load(address, v string, partial bool) {
	switch {
	case !partial:
		g.op("VMOVUPS", address, v)
	case g.target == avx512:
		g.op("VMOVUPS.Z", address, "K1", v)
	default:
		g.op("VMASKMOVPS", address, tailMask, v)
	}
}

func (g *emitter) store(v, address string, partial bool) {
	switch {
	case !partial:
		g.op("VMOVUPS", v, address)
	case g.target == avx512:
		g.op("VMOVUPS", v, "K1", address)
	default:
		g.op("VMASKMOVPS", v, tailMask, address)
	}
}

// keepIf zeroes the lanes of v except where "a predicate b" holds. It may
// overwrite scratch, which may be a.
func (g *emitter) keepIf(v, a, predicate, b, scratch string) {
	if g.target == avx512 {
		g.op("VCMPPS", predicate, b, a, "K2")
		g.op("VMOVAPS.Z", v, "K2", v)
		return
	}
	g.op("VCMPPS", predicate, b, a, scratch)
	g.op("VANDPS", scratch, v, v)
}

// atLeast and atMost clamp v. NaN survives, since VMAXPS and VMINPS return
// their first operand when the two are unordered.
func (g *emitter) atLeast(v, limit string) { g.op("VMAXPS", v, limit, v) }
func (g *emitter) atMost(v, limit string)  { g.op("VMINPS", v, limit, v) }

// pooled returns the address of a constant with the given bits.
func (g *emitter) pooled(bits uint32) string {
	if !slices.Contains(g.constants, bits) {
		g.constants = append(g.constants, bits)
	}
	return fmt.Sprintf("constants<>+%d(SB)", 4*slices.Index(g.constants, bits))
}

func (g *emitter) data() string {
	var b strings.Builder
	b.WriteString("\n")
	for i, bits := range g.constants {
		fmt.Fprintf(&b, "DATA constants<>+%d(SB)/4, $0x%08x // %g\n", 4*i, bits, math.Float32frombits(bits))
	}
	fmt.Fprintf(&b, "GLOBL constants<>(SB), RODATA|NOPTR, $%d\n", 4*len(g.constants))
	if g.target == avx2 {
		b.WriteString("\n// Eight lanes of ones, then eight of zeros.\n")
		for i := range 4 {
			fmt.Fprintf(&b, "DATA window<>+%d(SB)/8, $-1\n", 8*i)
		}
		b.WriteString("GLOBL window<>(SB), RODATA|NOPTR, $64\n")
	}
	return b.String()
}
