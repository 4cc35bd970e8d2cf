import java.util.*;
import java.util.stream.*;

public class Words {
    static int fib(int n) {
        return n < 2 ? n : fib(n - 1) + fib(n - 2);
    }

    public static void main(String[] arguments) {
        for (long end = System.currentTimeMillis() + 3000; System.currentTimeMillis() < end;) {
            Map<String, Long> counts = IntStream.range(0, 5000).mapToObj(row -> "row " + fib(row % 18) + row % 97)
                .collect(Collectors.groupingBy(word -> word, TreeMap::new, Collectors.counting()));
            if (counts.isEmpty()) return;
        }
    }
}
