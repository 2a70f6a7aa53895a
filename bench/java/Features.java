import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.lang.ref.Cleaner;
import java.lang.ref.Reference;
import java.lang.ref.ReferenceQueue;
import java.lang.ref.WeakReference;
import java.util.Arrays;
import java.util.WeakHashMap;
import java.util.concurrent.CountDownLatch;

/** Usage: java Features NAME [SCALE]. The files in c/features describe each. */
final class Features {
    static final int MILLION = 1_000_000, PAIRS_PER_OBJECT = 20, YOUNG_COLLECTIONS = 20;

    static CountDownLatch unfinished;
    static Object sink;

    static final class Finalizable {
        @Override
        @SuppressWarnings({"deprecation", "removal"})
        protected void finalize() {
            unfinished.countDown();
        }
    }

    static void letGo(Object[] targets) {
        Arrays.fill(targets, null);
        System.gc();
    }

    static void weak(Object[] targets) throws InterruptedException {
        ReferenceQueue<Object> queue = new ReferenceQueue<>();
        Object[] refs = new Object[targets.length];
        for (int i = 0; i < targets.length; i++)
            refs[i] = new WeakReference<>(targets[i] = new Object(), queue);
        letGo(targets);
        for (int i = 0; i < targets.length; i++) queue.remove();
        Reference.reachabilityFence(refs);
    }

    static void finalizers(Object[] targets) throws InterruptedException {
        for (int i = 0; i < targets.length; i++) targets[i] = new Finalizable();
        letGo(targets);
        unfinished.await();
    }

    static void cleaners(Object[] targets) throws InterruptedException {
        Cleaner cleaner = Cleaner.create();
        Runnable action = unfinished::countDown;
        for (int i = 0; i < targets.length; i++) cleaner.register(targets[i] = new Object(), action);
        letGo(targets);
        unfinished.await();
    }

    // Volatile, so that the compiler cannot merge one lock with the next.
    static volatile Object lock = new Object();
    static long entered;

    static void enterAndExit() {
        synchronized (lock) {
            entered++;
        }
    }

    static void monitor(long pairs) {
        long start = System.nanoTime();
        for (long i = 0; i < pairs; i++) enterAndExit();
        Report.figure("pair_ns", (double) (System.nanoTime() - start) / entered);
    }

    static long[] collectionsAndMilliseconds() {
        long[] totals = new long[2];
        for (GarbageCollectorMXBean bean : ManagementFactory.getGarbageCollectorMXBeans()) {
            totals[0] += bean.getCollectionCount();
            totals[1] += bean.getCollectionTime();
        }
        return totals;
    }

    /** Java cannot ask for a young collection, so this makes garbage and reads the JVM's clock. */
    static void young(String name, Object[] targets) {
        Object[] refs = new Object[targets.length];
        WeakHashMap<Object, Object> map = new WeakHashMap<>();
        for (int i = 0; i < targets.length; i++) {
            targets[i] = name.equals("young-finalizers") ? new Finalizable() : new Object();
            if (name.equals("young-weak")) refs[i] = new WeakReference<>(targets[i]);
            if (name.equals("young-weak-map")) map.put(targets[i], refs);
        }
        System.gc();
        long[] before = collectionsAndMilliseconds(), after = before;
        while (after[0] - before[0] < YOUNG_COLLECTIONS) {
            for (int i = 0; i < 1000; i++) sink = new byte[1000];
            after = collectionsAndMilliseconds();
        }
        Report.figure("young_us", 1e3 * (after[1] - before[1]) / (after[0] - before[0]));
        Reference.reachabilityFence(new Object[] {targets, refs, map});
    }

    public static void main(String[] args) throws InterruptedException {
        int count = MILLION * (args.length > 1 ? Integer.parseInt(args[1]) : 1);
        unfinished = new CountDownLatch(count);
        long start = System.nanoTime();
        switch (args[0]) {
            case "weak" -> weak(new Object[count]);
            case "finalizers" -> finalizers(new Object[count]);
            case "cleaners" -> cleaners(new Object[count]);
            case "monitor" -> monitor((long) count * PAIRS_PER_OBJECT);
            case "young-plain", "young-weak", "young-weak-map", "young-finalizers" ->
                    young(args[0], new Object[count]);
            default -> throw new IllegalArgumentException("no such benchmark: " + args[0]);
        }
        Report.figure("wall_ms", (System.nanoTime() - start) / 1e6);
        Report.print(args[0], count / 1000); // Each case waits until it has seen them all.
    }
}
