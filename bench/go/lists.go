package main

type cell struct {
	next *cell
	box  *int64
}

func mapList(j *job, source *cell, length int64) (made *cell) {
	from := source
	j.gaps.resume()
	for i := int64(0); i < length; i++ {
		value := i
		if from != nil {
			value += *from.box * 3
			from = from.next
		}
		value &= 0xffffff
		made = &cell{made, &value}
		if from == nil {
			from = source
		}
		j.gaps.step(i)
	}
	return made
}

// lists maps linked lists of boxed numbers onto each other's places.
func lists(j *job) (sum int64) {
	const listCount, lengths, shortest, maps = 26, 13, 64, 900
	r, all := seed, make([]*cell, listCount*j.scale)
	for range j.steps(maps) {
		from, to := r.below(int64(len(all))), r.below(int64(len(all)))
		all[to] = mapList(j, all[from], shortest<<(to%lengths))
		sum += *all[to].box
	}
	return sum
}
