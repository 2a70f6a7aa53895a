/** Usage: java Workloads NAME [SCALE]. The file of the same name in c/workloads describes each. */
final class Workloads {
    static final int PHASE_ROUNDS = 2, PHASE_SHARE = 8;

    final int scale;
    final Gaps gaps = new Gaps();
    private int share = 1;

    Workloads(int scale) {
        this.scale = scale;
    }

    int steps(int steps) {
        return Math.multiplyExact(steps, scale) / share;
    }

    private long phases() throws Exception {
        long sum = 0;
        share = PHASE_SHARE;
        for (int round = 0; round < PHASE_ROUNDS; round++)
            for (String name : new String[] {"persistent", "buffers", "pipeline", "rewire", "parse"})
                sum += run(name);
        return sum;
    }

    private long run(String name) throws Exception {
        return switch (name) {
            case "trees" -> Trees.run(this);
            case "gcbench" -> Gcbench.run(this);
            case "ring" -> Ring.run(this);
            case "cache" -> Cache.run(this);
            case "persistent" -> Persistent.run(this);
            case "rewire" -> Rewire.run(this);
            case "buffers" -> Buffers.run(this);
            case "parse" -> Parse.run(this);
            case "pipeline" -> Pipeline.run(this);
            case "phases" -> phases();
            case "tables" -> Tables.run(this);
            case "lists" -> Lists.run(this);
            case "timers" -> Timers.run(this);
            default -> throw new IllegalArgumentException("no such workload: " + name);
        };
    }

    public static void main(String[] args) throws Exception {
        Workloads job = new Workloads(args.length > 1 ? Integer.parseInt(args[1]) : 1);
        long start = System.nanoTime(), checksum = job.run(args[0]), end = System.nanoTime();
        Report.figure("wall_ms", (end - start) / 1e6);
        job.gaps.figures();
        Report.print(args[0], checksum);
    }
}
