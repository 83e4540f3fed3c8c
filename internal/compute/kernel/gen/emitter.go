package main

// emitter describes routines in terms that every instruction set has.
type emitter struct {
	*output
	instructions

	// The state of the element-wise loop being emitted.
	partial bool     // loads and stores are limited to the tail's lanes
	hoisted []string // scalars broadcast ahead of the loop
}

func newEmitter(t *target) *emitter {
	out := &output{target: t}
	if t == neon {
		return &emitter{output: out, instructions: arm{out}}
	}
	return &emitter{output: out, instructions: x86{out}}
}

// instructions hides the differences between the targets. Operands are in Go's
// order, with the destination last. NEON keeps its last vector register as scratch.
type instructions interface {
	do(o operation, operands ...string)
	// horner sets v = v·x + c, rounded once.
	horner(c, x, v string)
	zero(v string)
	// keepIf zeroes the lanes of v except where "a p b" holds. It may overwrite
	// scratch, which may be a.
	keepIf(v, a string, p predicate, b, scratch string)
	// atLeast and atMost clamp v. NaN and the sign of a zero survive.
	atLeast(v, limit string)
	atMost(v, limit string)

	// A partial load or store touches only the values of the tail.
	load(address, v string, partial bool)
	store(v, address string, partial bool)
	// stream is store for an aligned vector that should bypass the cache. A fence must follow the last.
	stream(v, address string, partial bool)
	fence()
	broadcast(address, v string)
	prefetch(address string)

	// fetch loads a pointer or an int.
	fetch(address, register string)
	// offset sets dst to the address that lies a number of float32 values after base.
	offset(base, values, dst string)
	// sweep emits body for the whole vectors of an element-wise loop, and again for its tail.
	sweep(body func(partial bool))
	// element returns the address of a slice's current values in such a loop.
	element(slice int) string
	// countDown subtracts one from a register, and jumps unless that leaves zero.
	countDown(register, label string)
	ret()

	tile(s shape) tileCode
	// These emit whole routines, which mostly move data and have little to share.
	packing()
	squares()
	conversions()
	formats()
}

// An operation works lane by lane on float32 values, and rounds alike on every target.
type operation struct {
	x86 string
	arm armOp
}

var (
	add        = operation{"VADDPS", armOp{"FADD", "S4", 0x4e20d400}}
	sub        = operation{"VSUBPS", armOp{"FSUB", "S4", 0x4ea0d400}}
	mul        = operation{"VMULPS", armOp{"FMUL", "S4", 0x6e20dc00}}
	div        = operation{"VDIVPS", armOp{"FDIV", "S4", 0x6e20fc00}}
	sqrt       = operation{"VSQRTPS", armOp{"FSQRT", "S4", 0x6ea1f800}}
	addProduct = operation{"VFMADD231PS", armOp{"FMLA", "S4", assembled}}
	subProduct = operation{"VFNMADD231PS", armOp{"FMLS", "S4", assembled}}
	shiftLeft  = operation{"VPSLLD", armOp{"SHL", "S4", assembled}}
	shiftRight = operation{"VPSRLD", armOp{"USHR", "S4", assembled}}
	move       = operation{"VMOVAPS", armOp{"MOV", "B16", assembled}}
	and        = operation{"VANDPS", armOp{"AND", "B16", assembled}}
	or         = operation{"VORPS", armOp{"ORR", "B16", assembled}}
	xor        = operation{"VXORPS", armOp{"EOR", "B16", assembled}}
)

// A predicate is named for when it holds, and is true of NaN.
type predicate struct {
	x86    string // the immediate of VCMPPS
	unless armOp  // the opposite, with its operands swapped
}

var (
	notLess      = predicate{"$0x15", greater}
	notLessEqual = predicate{"$0x16", greaterEqual}
)

// sumLanes is the constant of that name in package kernel.
const sumLanes = 32
