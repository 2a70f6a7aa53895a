import java.util.StringJoiner;

/** Prints a checksum line, then one JSON line of figures; the same as c/report.h. */
final class Report {
    private static final StringJoiner figures = new StringJoiner(",", "{", "}");

    static void figure(String name, double value) {
        figures.add("\"" + name + "\":" + value);
    }

    static void print(String name, long checksum) {
        System.out.println(name + " checksum " + checksum + "\n" + figures);
    }
}
