import java.io.InputStream;
import java.util.function.LongUnaryOperator;

/**
 * Loads one of two classes of the same shape, runs it until it is compiled, unloads it, and goes on
 * with the other, which then gets its addresses. Only `odd` calls Odd, and only `evn` calls Evn.
 */
public class Turnover {
  public static class Odd implements LongUnaryOperator {
    public long applyAsLong(long value) {
      for (int i = 0; i < 1000; i++) {
        value = value * 31 + (value >>> 9);
      }
      return value;
    }
  }

  public static class Evn implements LongUnaryOperator {
    public long applyAsLong(long value) {
      for (int i = 0; i < 1000; i++) {
        value = value * 37 + (value >>> 7);
      }
      return value;
    }
  }

  static class Loader extends ClassLoader {
    LongUnaryOperator instance(String name) throws Exception {
      try (InputStream file = Turnover.class.getResourceAsStream(name + ".class")) {
        byte[] bytes = file.readAllBytes();
        Class<?> loaded = defineClass(name, bytes, 0, bytes.length);
        return (LongUnaryOperator) loaded.getConstructor().newInstance();
      }
    }
  }

  static volatile long sink;

  static void work(String name) throws Exception {
    LongUnaryOperator operator = new Loader().instance(name);
    while (System.in.available() == 0) {
      for (int i = 0; i < 1000; i++) {
        sink = operator.applyAsLong(sink + i);
      }
    }
    System.in.read();
  }

  static void odd() throws Exception {
    work("Turnover$Odd");
  }

  static void evn() throws Exception {
    work("Turnover$Evn");
  }

  /** One byte of input starts a round, and the next ends it. */
  public static void main(String[] arguments) throws Exception {
    for (int round = 1; System.in.read() >= 0; round++) {
      System.gc();
      System.gc();
      if (round % 2 == 1) {
        odd();
      } else {
        evn();
      }
    }
  }
}
