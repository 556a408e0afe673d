import java.io.OutputStream;
import java.lang.management.ManagementFactory;
import javax.tools.ToolProvider;

/** Runs javac once for each byte of input, and prints the CPU nanoseconds that its thread took. */
public class JavacLoop {
  public static void main(String[] arguments) throws Exception {
    while (System.in.read() >= 0) {
      long before = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
      OutputStream quiet = OutputStream.nullOutputStream();
      if (ToolProvider.getSystemJavaCompiler().run(null, quiet, quiet, arguments) != 0) {
        throw new IllegalStateException("the sources do not compile");
      }
      System.out.println(ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() - before);
    }
  }
}
