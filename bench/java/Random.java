/** The same numbers as in c/random.h. */
final class Random {
    private long state = 88172645463325252L;

    long next() {
        state ^= state << 13;
        state ^= state >>> 7;
        return state ^= state << 17;
    }

    static int below(long random, int limit) {
        return (int) ((random >>> 32) * limit >>> 32);
    }

    int below(int limit) {
        return below(next(), limit);
    }
}
