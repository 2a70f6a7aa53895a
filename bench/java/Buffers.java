import java.util.Arrays;

/** Strings from 8 bytes to megabytes. A step joins a new piece to the start of a stored string. */
final class Buffers {
    static final int SLOTS = 250_000, JOINS = 3_000_000, SMALLEST = 8, DOUBLINGS = 18;

    static int randomLength(long r) {
        int least = SMALLEST << Long.numberOfTrailingZeros(r | 1 << DOUBLINGS);
        return least + Random.below(r, least);
    }

    static long join(byte[][] slots, int at, int length, byte fill) {
        byte[] piece = new byte[length];
        Arrays.fill(piece, fill);
        byte[] old = slots[at] != null ? slots[at] : piece;
        int taken = Math.min(old.length, length);
        byte[] joined = Arrays.copyOf(piece, length + taken);
        System.arraycopy(old, 0, joined, length, taken);
        slots[at] = joined;
        return taken + (joined[length + taken - 1] & 255);
    }

    static long run(Workloads job) {
        long sum = 0;
        Random random = new Random();
        byte[][] slots = new byte[SLOTS * job.scale][];
        for (int i = 0, joins = job.steps(JOINS); i < joins; i++) {
            sum += join(slots, random.below(slots.length), randomLength(random.next()), (byte) i);
            job.gaps.step(i);
        }
        return sum;
    }
}
