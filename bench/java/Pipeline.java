import java.util.Arrays;
import java.util.concurrent.ArrayBlockingQueue;

/** One of eight threads in a row, which keeps the batches it gets a while and sends new ones on. */
final class Pipeline extends Thread {
    static final int STAGES = 8, QUEUE = 16, BATCHES = 10_000, BATCH = 256, KEPT = 128, BODY = 48;

    record Parcel(Parcel next, byte[] body, long value) {}

    private final ArrayBlockingQueue<Parcel> in, out;
    private final Workloads job;
    private final Gaps gaps = new Gaps();
    private long sum;

    Pipeline(Workloads job, ArrayBlockingQueue<Parcel> in, boolean isLast) {
        this.job = job;
        this.in = in;
        out = isLast ? null : new ArrayBlockingQueue<>(QUEUE);
    }

    Parcel derive(Parcel from, long seed) {
        Parcel batch = null;
        for (int i = 0; i < BATCH; i++) {
            long value = from != null ? from.value + (from.body[BODY - 1] & 255) + 1 : seed + i;
            if (from != null) from = from.next;
            byte[] body = new byte[BODY];
            Arrays.fill(body, (byte) value);
            batch = new Parcel(batch, body, value);
            gaps.step(i);
        }
        return batch;
    }

    @Override
    public void run() {
        try {
            Parcel[] latest = new Parcel[KEPT * job.scale];
            for (int i = 0, batches = job.steps(BATCHES); i < batches; i++) {
                Parcel batch = in != null ? in.take() : null, oldest = latest[i % latest.length];
                gaps.resume();
                if (oldest != null) sum += oldest.value;
                latest[i % latest.length] = batch;
                if (out != null) out.put(derive(batch, i));
            }
        } catch (InterruptedException | OutOfMemoryError e) {
            // The other stages would wait for ever.
            System.err.println(e);
            Runtime.getRuntime().halt(1);
        }
    }

    static long run(Workloads job) throws InterruptedException {
        long sum = 0;
        Pipeline[] stages = new Pipeline[STAGES];
        for (int i = 0; i < STAGES; i++) {
            stages[i] = new Pipeline(job, i > 0 ? stages[i - 1].out : null, i == STAGES - 1);
            stages[i].start();
        }
        for (Pipeline stage : stages) {
            stage.join();
            job.gaps.add(stage.gaps);
            sum += stage.sum;
        }
        job.gaps.resume();
        return sum;
    }
}
