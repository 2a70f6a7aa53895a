/** A log-linear histogram of the gaps between clock readings; the same as c/gaps.h. */
final class Gaps {
    private final long[] counts = new long[2048];
    private long max, total;
    long last = System.nanoTime();

    void resume() {
        last = System.nanoTime();
    }

    void tick() {
        long t = System.nanoTime(), gap = t - last;
        int shift = 58 - Long.numberOfLeadingZeros(gap | 32);
        counts[shift * 32 + (int) (gap >> shift)]++;
        total++;
        last = t;
        max = Math.max(max, gap);
    }

    void step(int step) {
        if ((step & 15) == 15) tick();
    }

    void add(Gaps other) {
        for (int i = 0; i < counts.length; i++) counts[i] += other.counts[i];
        total += other.total;
        max = Math.max(max, other.max);
    }

    private double quantile(double q) {
        int i = 0;
        for (long seen = counts[0]; seen < q * total; ) seen += counts[++i];
        int shift = i < 64 ? 0 : i / 32 - 1;
        return Math.min((long) (i - shift * 32 + 1) << shift, max) / 1e3;
    }

    void figures() {
        if (total == 0) return;
        Report.figure("p50_us", quantile(0.5));
        Report.figure("p99_us", quantile(0.99));
        Report.figure("p999_us", quantile(0.999));
        Report.figure("p9999_us", quantile(0.9999));
        Report.figure("max_gap_us", max / 1e3);
    }
}
