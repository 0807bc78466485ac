import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.Statement;

/** Takes a JDBC URL, a user, a password and statements, and prints the first column of each row. */
public class Query {
    public static void main(String[] args) throws Exception {
        try (Connection connection = DriverManager.getConnection(args[0], args[1], args[2]);
             Statement statement = connection.createStatement()) {
            for (int i = 3; i < args.length; i++) {
                if (statement.execute(args[i])) {
                    for (ResultSet rows = statement.getResultSet(); rows.next(); ) {
                        System.out.println(rows.getString(1));
                    }
                }
            }
        }
    }
}
