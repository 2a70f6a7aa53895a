import java.util.Arrays;

/** Rows are grouped into hash tables that grow by doubling. The last few tables are kept. */
final class Tables {
    static final int KEPT = 16, BATCHES = 400, ROWS = 40_000, LEAST_BUCKETS = 8;

    record Row(Row next, long value) {}

    static final class Group {
        Group next;
        byte[] key;
        Row rows;
        long hash;
    }

    private Group[] buckets = new Group[LEAST_BUCKETS];
    private int count;

    private void link(Group g) {
        int at = (int) (g.hash & buckets.length - 1);
        g.next = buckets[at];
        buckets[at] = g;
    }

    private void grow() {
        Group[] old = buckets;
        buckets = new Group[2 * old.length];
        for (Group first : old)
            for (Group g = first, next; g != null; g = next) {
                next = g.next;
                link(g);
            }
    }

    private void add(long hash, long value) {
        byte[] key = new byte[(int) (8 + hash % 24)];
        Arrays.fill(key, (byte) hash);
        Group g = buckets[(int) (hash & buckets.length - 1)];
        while (g != null && g.hash != hash) g = g.next;
        if (g == null) {
            if (++count > buckets.length) grow();
            g = new Group();
            g.key = key;
            g.hash = hash;
            link(g);
        }
        g.rows = new Row(g.rows, value);
    }

    private long total() {
        long sum = 0;
        for (Group first : buckets)
            for (Group g = first; g != null; g = g.next)
                for (Row row = g.rows; row != null; row = row.next) sum += row.value + (g.key[0] & 255);
        return sum;
    }

    static long run(Workloads job) {
        long sum = 0;
        Random random = new Random();
        Tables[] kept = new Tables[KEPT * job.scale];
        for (int batch = 0, batches = job.steps(BATCHES); batch < batches; batch++) {
            int keys = 64 << random.below(11);
            Tables table = new Tables();
            for (int i = 0; i < ROWS; i++) {
                table.add(random.below(keys) * 40503L, i);
                job.gaps.step(i);
            }
            if (kept[batch % kept.length] != null) sum += kept[batch % kept.length].total();
            kept[batch % kept.length] = table;
            job.gaps.resume();
        }
        return sum;
    }
}
