import java.lang.reflect.Field;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.Arrays;

/**
 * Runs a main class whose servers would listen on all interfaces, and keeps them on loopback.
 * Beam's job server has no setting for that, no authentication, and starts any command it is sent.
 */
final class OnLoopback {
  private static final int LOOPBACK = 0x7f000001;

  private OnLoopback() {}

  /** Takes the class's name and then its arguments. */
  public static void main(String[] args) throws ReflectiveOperationException {
    // The JDK has one object for "any address", which a server that is given only a port binds to.
    Field holder = InetAddress.class.getDeclaredField("holder");
    holder.setAccessible(true);
    Object any = holder.get(new InetSocketAddress(0).getAddress());
    Field address = any.getClass().getDeclaredField("address");
    address.setAccessible(true);
    address.setInt(any, LOOPBACK);
    if (!new InetSocketAddress(0).getAddress().isLoopbackAddress()) {
      throw new IllegalStateException("this JDK's servers cannot be kept on loopback");
    }
    Object rest = Arrays.copyOfRange(args, 1, args.length);
    Class.forName(args[0]).getMethod("main", String[].class).invoke(null, rest);
  }
}
