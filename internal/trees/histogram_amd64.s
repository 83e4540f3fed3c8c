#include "textflag.h"

// CELLS points a register at a lane's first cell.
#define CELLS(lane, to) \
	MOVQ (8*lane)(BX), to; \
	SHLQ $4, to; \
	ADDQ AX, to

// ADD adds X0 to the cell of a lane's bin.
#define ADD(lane, cells) \
	MOVBLZX lane(SI), AX; \
	ADDL    AX, AX; \
	VPADDQ  (cells)(AX*8), X0, X1; \
	VMOVDQU X1, (cells)(AX*8)

// func addWordsAVX2(histogram *cell, starts *[lanes]int, words *uint64, gradients *gradient, n int)
TEXT ·addWordsAVX2(SB), NOSPLIT, $0-40
	MOVQ histogram+0(FP), AX
	MOVQ starts+8(FP), BX
	MOVQ words+16(FP), SI
	MOVQ gradients+24(FP), DI
	MOVQ n+32(FP), CX
	CELLS(0, R8)
	CELLS(1, R9)
	CELLS(2, R10)
	CELLS(3, R11)
	CELLS(4, R12)
	CELLS(5, R13)
	CELLS(6, DX)
	CELLS(7, R14)
	PCALIGN $64

row:
	VPMOVSXDQ (DI), X0
	ADD(0, R8)
	ADD(1, R9)
	ADD(2, R10)
	ADD(3, R11)
	ADD(4, R12)
	ADD(5, R13)
	ADD(6, DX)
	ADD(7, R14)
	ADDQ $8, SI
	ADDQ $8, DI
	DECQ CX
	JNZ  row
	RET
