import java.util.Arrays;

/** A binary heap of timers whose delays are of every length. */
final class Timers {
    static final int TIMERS = 300_000, FIRINGS = 4_000_000, DOUBLINGS = 24;

    record Timer(byte[] message, long due) {}

    static Timer newTimer(Random random, long now) {
        int least = 1 << random.below(DOUBLINGS);
        byte[] message = new byte[16 + random.below(128)];
        Arrays.fill(message, (byte) now);
        return new Timer(message, now + least + random.below(least));
    }

    static void siftUp(Timer[] queue, int at, Timer timer) {
        for (; at > 0 && queue[(at - 1) / 2].due > timer.due; at = (at - 1) / 2)
            queue[at] = queue[(at - 1) / 2];
        queue[at] = timer;
    }

    static int pop(Timer[] queue) {
        int at = 0;
        for (int child; (child = 2 * at + 1) < queue.length; at = child) {
            if (child + 1 < queue.length && queue[child + 1].due < queue[child].due) child++;
            queue[at] = queue[child];
        }
        return at;
    }

    static long run(Workloads job) {
        long sum = 0;
        Random random = new Random();
        Timer[] queue = new Timer[TIMERS * job.scale];
        for (int i = 0; i < queue.length; i++) siftUp(queue, i, newTimer(random, 0));
        job.gaps.resume();
        for (int i = 0, firings = job.steps(FIRINGS); i < firings; i++) {
            Timer fired = queue[0];
            sum += fired.due + (fired.message[0] & 255);
            siftUp(queue, pop(queue), newTimer(random, fired.due));
            job.gaps.step(i);
        }
        return sum;
    }
}
