package main

import "math/bits"

func randomLength(r uint64) int {
	const smallest, doublings = 8, 18
	least := int64(smallest) << bits.TrailingZeros64(r|1<<doublings)
	return int(least + below(r, least))
}

// buffers joins new pieces, from 8 bytes to megabytes, to the starts of stored strings.
func buffers(j *job) (sum int64) {
	const slotCount, joins = 250_000, 3_000_000
	r, slots := seed, make([][]byte, slotCount*j.scale)
	for i, n := int64(0), j.steps(joins); i < n; i++ {
		at, length := r.below(int64(len(slots))), randomLength(r.next())
		piece, old := filled(length, byte(i)), slots[at]
		if old == nil {
			old = piece
		}
		taken := min(len(old), length)
		joined := make([]byte, length+taken)
		copy(joined, piece)
		copy(joined[length:], old)
		sum += int64(taken) + int64(joined[length+taken-1])
		slots[at] = joined
		j.gaps.step(i)
	}
	return sum
}
