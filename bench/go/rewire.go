package main

const itemPayload = 64

type item struct {
	left, right *item
	payload     *[itemPayload]byte
	key         int64
}

func (n *item) splay(key int64) *item {
	var sides item
	smaller, greater := &sides, &sides
	for key != n.key {
		if key < n.key {
			if child := n.left; child != nil && key < child.key {
				n.left, child.right = child.right, n
				n = child
			}
			if n.left == nil {
				break
			}
			greater.left = n
			greater, n = n, n.left
		} else {
			if child := n.right; child != nil && key > child.key {
				n.right, child.left = child.left, n
				n = child
			}
			if n.right == nil {
				break
			}
			smaller.right = n
			smaller, n = n, n.right
		}
	}
	smaller.right, greater.left = n.left, n.right
	n.left, n.right = sides.right, sides.left
	return n
}

func (root *item) insert(key int64) *item {
	n := &item{payload: (*[itemPayload]byte)(filled(itemPayload, byte(key))), key: key}
	switch {
	case root == nil:
	case key < root.key:
		n.left, n.right, root.left = root.left, root, nil
	default:
		n.left, n.right, root.right = root, root.right, nil
	}
	return n
}

func (root *item) remove() *item {
	if root.left == nil {
		return root.right
	}
	rest := root.left.splay(root.key)
	rest.right = root.right
	return rest
}

// rewire splays a big tree at every step, then adds or removes one node.
func rewire(j *job) (sum int64) {
	const keys, toggles = 1_000_000, 750_000
	r, roots := seed, make([]*item, j.scale)
	for i, n := int64(0), j.steps(toggles); i < n; i++ {
		which, key := r.below(j.scale), r.below(keys)
		root := roots[which]
		if root != nil {
			root = root.splay(key)
		}
		if root != nil && root.key == key {
			sum += key + int64(root.payload[itemPayload-1])
			roots[which] = root.remove()
		} else {
			roots[which] = root.insert(key)
		}
		j.gaps.step(i)
	}
	return sum
}
