/** A search tree that is updated by copying the path, with a window of earlier versions. */
final class Persistent {
    static final int KEYS = 200_000, UPDATES = 300_000, VERSIONS = 256, UPDATES_PER_VERSION = 256;

    record Map(Map left, Map right, int key, int value) {}

    static Map put(Map m, int key, int value) {
        if (m == null) return new Map(null, null, key, value);
        if (key == m.key) return new Map(m.left, m.right, key, value);
        Map child = put(key < m.key ? m.left : m.right, key, value);
        return key < m.key
                ? new Map(child, m.right, m.key, m.value)
                : new Map(m.left, child, m.key, m.value);
    }

    static long get(Map m, int key) {
        while (m != null && m.key != key) m = key < m.key ? m.left : m.right;
        return m == null ? 0 : m.value;
    }

    static long run(Workloads job) {
        long sum = 0;
        Random random = new Random();
        Map[] maps = new Map[job.scale], versions = new Map[VERSIONS * job.scale];
        for (int i = 0, updates = job.steps(UPDATES); i < updates; i++) {
            int which = random.below(maps.length), key = random.below(KEYS);
            maps[which] = put(maps[which], key, i);
            if (i % UPDATES_PER_VERSION == 0) {
                int oldest = i / UPDATES_PER_VERSION % versions.length;
                sum += get(versions[oldest], key);
                versions[oldest] = maps[which];
            }
            job.gaps.step(i);
        }
        return sum;
    }
}
