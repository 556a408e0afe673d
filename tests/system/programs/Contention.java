import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.ReentrantLock;

/** Six threads wait for work. After a line of input, two wait for a monitor and two for a lock. */
public class Contention {
  static final Object monitor = new Object();
  static final ReentrantLock lock = new ReentrantLock(true);
  static final BlockingQueue<Object> work = new LinkedBlockingQueue<>();
  static volatile boolean troubled;

  static void takeMonitor() throws InterruptedException {
    synchronized (monitor) {
      Thread.sleep(10);
    }
    Thread.sleep(1);
  }

  static void takeLock() throws InterruptedException {
    lock.lock();
    Thread.sleep(10);
    lock.unlock();
  }

  static void serve(boolean withMonitor) {
    try {
      while (!troubled)
        work.poll(30, TimeUnit.MILLISECONDS);
      while (withMonitor)
        takeMonitor();
      while (true)
        takeLock();
    } catch (InterruptedException end) {
      return;
    }
  }

  public static void main(String[] arguments) throws Exception {
    for (int i = 0; i < 6; i++) {
      boolean withMonitor = i < 3;
      new Thread(() -> serve(withMonitor)).start();
    }
    System.out.println("ready");
    System.in.read();
    troubled = true;
  }
}
