/** Linked lists of boxed numbers. A step maps one list onto the place of another. */
final class Lists {
    static final int LISTS = 26, LENGTHS = 13, SHORTEST = 64, MAPS = 900;

    record Box(long value) {}

    record Cell(Cell next, Box box) {}

    static Cell map(Gaps gaps, Cell source, int length) {
        Cell from = source, made = null;
        gaps.resume();
        for (int i = 0; i < length; i++) {
            made = new Cell(made, new Box((from != null ? from.box.value : 0) * 3 + i & 0xffffff));
            from = from != null && from.next != null ? from.next : source;
            gaps.step(i);
        }
        return made;
    }

    static long run(Workloads job) {
        long sum = 0;
        Random random = new Random();
        Cell[] all = new Cell[LISTS * job.scale];
        for (int i = 0, maps = job.steps(MAPS); i < maps; i++) {
            int from = random.below(all.length), to = random.below(all.length);
            all[to] = map(job.gaps, all[from], SHORTEST << to % LENGTHS);
            sum += all[to].box.value;
        }
        return sum;
    }
}
