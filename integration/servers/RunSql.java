import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.flink.configuration.GlobalConfiguration;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;

/** Runs a script of Flink SQL, whose statements have an empty line between them. */
final class RunSql {
  private RunSql() {}

  /** Takes the script's path. */
  public static void main(String[] args) throws Exception {
    TableEnvironment flink = TableEnvironment.create(GlobalConfiguration.loadConfiguration());
    for (String statement : Files.readString(Path.of(args[0])).split("\n\n")) {
      TableResult result = flink.executeSql(statement);
      result.print();
      result.await();
    }
  }
}
