import java.util.stream.LongStream;

/** A service. Release 2 looks for repeated invoices by comparing each with every other. */
public class Billing {
  static long sink;

  static long addUp(long[] invoices) {
    long total = 0;
    for (long invoice : invoices)
      total += invoice;
    return total;
  }

  static int countRepeats(long[] invoices) {
    int repeats = 0;
    for (int i = 0; i < invoices.length; i++)
      for (int j = 0; j < i; j++)
        if (invoices[i] == invoices[j])
          repeats++;
    return repeats;
  }

  public static void main(String[] arguments) throws InterruptedException {
    long[] invoices = LongStream.range(0, 5000).toArray();
    for (int request = 0;; request++) {
      sink += addUp(invoices);
      if (arguments[0].equals("2"))
        sink += countRepeats(invoices);
      if (request == 10)
        System.out.println("ready");
      Thread.sleep(20);
    }
  }
}
