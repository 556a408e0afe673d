import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.function.LongUnaryOperator;

/**
 * Short methods that call each other in a known order, each in another way, so that most samples
 * fall where a frame is half built. Works for the given number of CPU seconds, then says "done" and
 * waits for its input to end. A second argument puts the work on a virtual thread.
 */
public class Relay {
  interface Runner {
    long pass(long baton);
  }

  static class First implements Runner {
    public long pass(long baton) {
      return manyArguments(baton, 1, 2, 3, 4, 5, 6, 7, 8, 9);
    }
  }

  static class Second implements Runner {
    public long pass(long baton) {
      return copy(baton);
    }
  }

  static class Third implements Runner {
    public long pass(long baton) {
      return LAMBDA.applyAsLong(baton);
    }
  }

  static final Runner[] RUNNERS = {new First(), new Second(), new Third()};
  static final LongUnaryOperator LAMBDA = Relay::locked;
  static final MethodHandle HANDLE = handle();
  static final long[] SOURCE = new long[64];
  static final long[] COPY = new long[64];
  static volatile long sink;

  static MethodHandle handle() {
    try {
      MethodType type = MethodType.methodType(long.class, long.class);
      return MethodHandles.lookup().findStatic(Relay.class, "throughHandle", type);
    } catch (ReflectiveOperationException error) {
      throw new AssertionError(error);
    }
  }

  static long finish(long baton) {
    return baton * 6364136223846793005L + 1442695040888963407L;
  }

  static long manyArguments(long baton, long a, long b, long c, long d, long e, long f, long g,
                            long h, long i) {
    return finish(baton + a + b + c + d + e + f + g + h + i);
  }

  static long copy(long baton) {
    System.arraycopy(SOURCE, 0, COPY, 0, (int) (baton & 63));
    return baton + 1;
  }

  static synchronized long locked(long baton) {
    return baton ^ baton >>> 7;
  }

  static long throughHandle(long baton) {
    return baton + 3;
  }

  static long fail(long baton) {
    throw new IllegalStateException();
  }

  /** A native method that reaches the kernel. */
  static long callNative() {
    return new java.io.File("/").lastModified();
  }

  static long leg(long baton, int number) throws Throwable {
    baton = RUNNERS[number % RUNNERS.length].pass(baton);
    if (number % 1024 == 0) {
      try {
        return fail(baton);
      } catch (IllegalStateException expected) {
        return baton + callNative();
      }
    }
    return (long) HANDLE.invokeExact(baton);
  }

  static long lap(long baton) throws Throwable {
    for (int number = 0; number < 20_000; number++) {
      baton = leg(baton, number);
    }
    return baton;
  }

  static void race(double seconds) {
    long end = cpuNanoseconds() + (long) (seconds * 1e9);
    try {
      while (cpuNanoseconds() < end) {
        for (int i = 0; i < 5; i++) {
          sink = lap(sink);
        }
      }
    } catch (Throwable error) {
      throw new AssertionError(error);
    }
  }

  static long cpuNanoseconds() {
    return ProcessHandle.current().info().totalCpuDuration().get().toNanos();
  }

  public static void main(String[] arguments) throws Exception {
    double seconds = Double.parseDouble(arguments[0]);
    if (arguments.length > 1) {
      Runnable work = () -> race(seconds);
      ((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, work))
          .join();
    } else {
      race(seconds);
    }
    System.out.println("done");
    System.in.read();
  }
}
