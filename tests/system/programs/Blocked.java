import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.Pipe;
import java.util.concurrent.locks.ReentrantLock;

/** Threads that wait in four ways, again and again, for the given number of seconds. */
public class Blocked {
  interface Step {
    void take() throws Exception;
  }

  static final Object MONITOR = new Object();
  static final ReentrantLock LOCK = new ReentrantLock();
  static volatile long sink;
  static volatile boolean over;

  static void enterMonitor() {
    synchronized (MONITOR) {
      sink++;
    }
  }

  static void takeLock() {
    LOCK.lock();
    LOCK.unlock();
  }

  static void readPipe(Pipe pipe) throws IOException {
    pipe.source().read(ByteBuffer.allocate(1));
  }

  static void sleepHoldingBoth(Pipe pipe, long milliseconds) throws Exception {
    synchronized (MONITOR) {
      LOCK.lock();
      Thread.sleep(milliseconds);
      LOCK.unlock();
    }
    pipe.sink().write(ByteBuffer.allocate(1));
  }

  static void repeat(Step step) {
    Thread thread = new Thread(() -> {
      try {
        while (!over) {
          step.take();
          Thread.sleep(1);
        }
      } catch (Exception error) {
        throw new AssertionError(error);
      }
    });
    thread.setDaemon(true);
    thread.start();
  }

  public static void main(String[] arguments) throws Exception {
    Pipe pipe = Pipe.open();
    repeat(Blocked::enterMonitor);
    repeat(Blocked::takeLock);
    repeat(() -> readPipe(pipe));
    long end = System.nanoTime() + (long) (Double.parseDouble(arguments[0]) * 1e9);
    while (System.nanoTime() < end) {
      sleepHoldingBoth(pipe, 50);
      Thread.sleep(1);
    }
    over = true;
    pipe.sink().write(ByteBuffer.allocate(1));
    Thread.sleep(300); // The last waits can be named only while the process is there.
  }
}
