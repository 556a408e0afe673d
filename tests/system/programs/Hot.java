/** Keeps one compiled method busy. */
public class Hot {
  static long sink;

  static long mix(long value) {
    for (int i = 0; i < 100000; i++)
      value = (value ^ (value >>> 29)) * 6364136223846793005L + 1;
    return value;
  }

  public static void main(String[] arguments) {
    for (int round = 0;; round++) {
      sink = mix(sink);
      if (round == 1000)
        System.out.println("warm");
    }
  }
}
