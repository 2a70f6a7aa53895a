// Usage: workloads NAME [SCALE [PERIOD]]. The file of the same name in c/workloads describes each.
package main

import (
	"encoding/binary"
	"fmt"
	"os"
	"strconv"
)

type job struct {
	scale, share int64
	period       int64 // Nanoseconds between arrivals, or 0.
	gaps         gaps
}

func (j *job) steps(n int64) int64 { return n * j.scale / j.share }

// random gives the same numbers as c/random.h.
type random uint64

const seed random = 88172645463325252

func (r *random) next() uint64 {
	*r ^= *r << 13
	*r ^= *r >> 7
	*r ^= *r << 17
	return uint64(*r)
}

func below(r uint64, limit int64) int64 { return int64((r >> 32) * uint64(limit) >> 32) }

func (r *random) below(limit int64) int64 { return below(r.next(), limit) }

// filled returns n >= 8 bytes of value b, by doubling copies because Go has no memset.
func filled(n int, b byte) []byte {
	s := make([]byte, n)
	word, done := uint64(b)*0x0101010101010101, 0
	for ; done < 32 && done+8 <= n; done += 8 {
		binary.LittleEndian.PutUint64(s[done:], word)
	}
	for ; done < n; done *= 2 {
		copy(s[done:], s[:done])
	}
	return s
}

func phases(j *job) (sum int64) {
	const rounds, share = 2, 8
	j.share = share
	for round := 0; round < rounds; round++ {
		for _, run := range []func(*job) int64{persistent, buffers, pipeline, rewire, parse} {
			sum += run(j)
		}
	}
	return sum
}

func main() {
	workloads := map[string]func(*job) int64{
		"trees": trees, "gcbench": gcbench, "ring": ring, "cache": cache,
		"persistent": persistent, "rewire": rewire, "buffers": buffers, "parse": parse,
		"pipeline": pipeline, "phases": phases, "tables": tables, "lists": lists, "timers": timers,
		"documents": documents, "server": server, "hamt": hamt,
	}
	args := append(os.Args[1:], "1", "1")
	if args[0] == "hello" {
		sink = new([scratchSize]byte)
		return
	}
	scale, _ := strconv.ParseInt(args[1], 10, 32)
	if scale < 1 || workloads[args[0]] == nil {
		fmt.Fprintln(os.Stderr, "usage: workloads NAME [SCALE]; bench/README.md lists the names")
		os.Exit(2)
	}
	start := now()
	j := &job{scale: scale, share: 1, gaps: gaps{last: start}}
	if len(os.Args) > 3 {
		j.period, _ = strconv.ParseInt(os.Args[3], 10, 64)
	}
	sum := workloads[args[0]](j)
	wallMs := float64(now()-start) / 1e6
	fmt.Printf("%s checksum %d\n{\"wall_ms\":%g", args[0], sum, wallMs)
	if g := &j.gaps; g.total > 0 {
		fmt.Printf(`,"p50_us":%g,"p99_us":%g,"p999_us":%g,"p9999_us":%g,"max_gap_us":%g`,
			g.quantile(0.5), g.quantile(0.99), g.quantile(0.999), g.quantile(0.9999),
			float64(g.max)/1e3)
	}
	fmt.Println("}")
}
