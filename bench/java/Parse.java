import java.nio.charset.StandardCharsets;
import java.util.Arrays;

/** Parses generated source files into syntax trees, and keeps the latest trees. */
final class Parse {
    static final int SOURCES = 32, STATEMENTS = 500, NESTING = 5, FILES = 1600, KEPT = 64;
    static final int END = 0, NUMBER = '0', NAME = 'a', CALL = '(', LIST = ',';

    record Token(byte[] name, int kind, int number) {}

    static final class Syntax {
        Syntax left, right;
        byte[] name;
        int kind, number;

        Syntax(int kind, Syntax left, Syntax right) {
            this.kind = kind;
            this.left = left;
            this.right = right;
        }
    }

    static void writeRun(StringBuilder out, Random random, char first, int alphabet, int longest) {
        for (int n = random.below(longest); n >= 0; n--)
            out.append((char) (first + random.below(alphabet)));
    }

    static StringBuilder writeExpression(StringBuilder out, Random random, int depth) {
        int choice = random.below(depth > 0 ? 8 : 2);
        switch (choice) {
            case 0 -> writeRun(out, random, '0', 10, 4);
            case 1 -> writeRun(out, random, 'a', 26, 10);
            case 6 -> writeExpression(out.append('('), random, depth - 1).append(')');
            case 7 -> {
                writeRun(out, random, 'a', 26, 10);
                out.append('(');
                for (int n = random.below(4); n > 0; n--)
                    writeExpression(out, random, depth - 1).append(',');
                out.append(')');
            }
            default -> {
                writeExpression(out, random, depth - 1).append(choice < 4 ? '+' : '*');
                writeExpression(out, random, depth - 1);
            }
        }
        return out;
    }

    static byte[] writeSource(Random random) {
        StringBuilder out = new StringBuilder();
        for (int i = 0; i < STATEMENTS; i++) writeExpression(out, random, NESTING).append(';');
        return out.append((char) END).toString().getBytes(StandardCharsets.ISO_8859_1);
    }

    private final byte[] source;
    private final Gaps gaps;
    private int at;
    private Token token;

    Parse(byte[] source, Gaps gaps) {
        this.source = source;
        this.gaps = gaps;
        advance();
    }

    void advance() {
        int start = at, kind = source[at], number = 0;
        byte[] name = null;
        if (kind >= 'a') {
            while (source[at] >= 'a') at++;
            name = Arrays.copyOfRange(source, start, at);
            kind = NAME;
        } else if (kind >= '0' && kind <= '9') {
            while (source[at] >= '0' && source[at] <= '9') number = number * 10 + source[at++] - '0';
            kind = NUMBER;
        } else {
            at++;
        }
        token = new Token(name, kind, number);
    }

    Syntax list(int end) {
        Syntax first = null, last = null;
        while (token.kind != end) {
            Syntax item = chain('+'), cell = new Syntax(LIST, item, null);
            if (last != null) last.right = cell;
            else first = cell;
            last = cell;
            advance();
            if (end == END) gaps.tick();
        }
        return first;
    }

    Syntax atom() {
        Syntax n;
        if (token.kind == '(') {
            advance();
            n = chain('+');
        } else {
            n = new Syntax(token.kind, null, null);
            n.name = token.name;
            n.number = token.number;
            advance();
            if (token.kind != '(') return n;
            advance();
            n.kind = CALL;
            n.left = list(')');
        }
        advance();
        return n;
    }

    Syntax operand(int sign) {
        return sign == '+' ? chain('*') : atom();
    }

    Syntax chain(int sign) {
        Syntax left = operand(sign);
        while (token.kind == sign) {
            advance();
            Syntax right = operand(sign);
            left = new Syntax(sign, left, right);
        }
        return left;
    }

    static long consume(Syntax n) {
        long sum = 0;
        for (; n != null; n = n.right)
            sum += n.kind + n.number + (n.name != null ? n.name[0] : 0) + consume(n.left);
        return sum;
    }

    static long run(Workloads job) {
        long sum = 0;
        Random random = new Random();
        byte[][] sources = new byte[SOURCES][];
        for (int i = 0; i < SOURCES; i++) sources[i] = writeSource(random);
        job.gaps.resume();
        Syntax[] latest = new Syntax[KEPT * job.scale];
        for (int i = 0, files = job.steps(FILES); i < files; i++) {
            Syntax tree = new Parse(sources[i % SOURCES], job.gaps).list(END);
            sum += consume(latest[i % latest.length]);
            latest[i % latest.length] = tree;
        }
        return sum;
    }
}
