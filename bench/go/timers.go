package main

type timer struct {
	message []byte
	due     int64
}

func newTimer(r *random, now int64) *timer {
	const doublings = 24
	least := int64(1) << r.below(doublings)
	message := filled(int(16+r.below(128)), byte(now))
	return &timer{message, now + least + r.below(least)}
}

func siftUp(queue []*timer, at int, t *timer) {
	for ; at > 0 && queue[(at-1)/2].due > t.due; at = (at - 1) / 2 {
		queue[at] = queue[(at-1)/2]
	}
	queue[at] = t
}

func popTimer(queue []*timer) (at int) {
	for child := 1; child < len(queue); at, child = child, 2*child+1 {
		if child+1 < len(queue) && queue[child+1].due < queue[child].due {
			child++
		}
		queue[at] = queue[child]
	}
	return at
}

// timers keeps a binary heap of timers whose delays are of every length.
func timers(j *job) (sum int64) {
	const timerCount, firings = 300_000, 4_000_000
	r, queue := seed, make([]*timer, timerCount*j.scale)
	for i := range queue {
		siftUp(queue, i, newTimer(&r, 0))
	}
	j.gaps.resume()
	for i := range j.steps(firings) {
		fired := queue[0]
		sum += fired.due + int64(fired.message[0])
		siftUp(queue, popTimer(queue), newTimer(&r, fired.due))
		j.gaps.step(i)
	}
	return sum
}
