import java.util.Arrays;

/** A big splay tree: every step rewires a path of old nodes, then adds or removes one. */
final class Rewire {
    static final int KEYS = 1_000_000, TOGGLES = 750_000, PAYLOAD = 64;

    static final class Item {
        Item left, right;
        byte[] payload;
        long key;
    }

    private final Item sides = new Item();
    private long sum;

    Item splay(Item n, long key) {
        Item smaller = sides, greater = sides;
        while (key != n.key) {
            if (key < n.key) {
                Item child = n.left;
                if (child != null && key < child.key) {
                    n.left = child.right;
                    child.right = n;
                    n = child;
                }
                if (n.left == null) break;
                greater.left = n;
                greater = n;
                n = n.left;
            } else {
                Item child = n.right;
                if (child != null && key > child.key) {
                    n.right = child.left;
                    child.left = n;
                    n = child;
                }
                if (n.right == null) break;
                smaller.right = n;
                smaller = n;
                n = n.right;
            }
        }
        smaller.right = n.left;
        greater.left = n.right;
        n.left = sides.right;
        n.right = sides.left;
        return n;
    }

    static Item insert(Item root, long key) {
        byte[] payload = new byte[PAYLOAD];
        Arrays.fill(payload, (byte) key);
        Item n = new Item();
        n.payload = payload;
        n.key = key;
        if (root == null) return n;
        if (key < root.key) {
            n.left = root.left;
            n.right = root;
            root.left = null;
        } else {
            n.left = root;
            n.right = root.right;
            root.right = null;
        }
        return n;
    }

    Item toggle(Item root, long key) {
        if (root != null) root = splay(root, key);
        if (root == null || root.key != key) return insert(root, key);
        sum += key + (root.payload[PAYLOAD - 1] & 255);
        if (root.left == null) return root.right;
        Item rest = splay(root.left, key);
        rest.right = root.right;
        return rest;
    }

    static long run(Workloads job) {
        Random random = new Random();
        Rewire state = new Rewire();
        Item[] roots = new Item[job.scale];
        for (int i = 0, toggles = job.steps(TOGGLES); i < toggles; i++) {
            int which = random.below(roots.length);
            roots[which] = state.toggle(roots[which], random.below(KEYS));
            job.gaps.step(i);
        }
        return state.sum;
    }
}
