import java.net.URI;
import java.sql.DriverManager;
import java.sql.SQLException;

class Main {
    public static void main(String[] args) throws SQLException {
        var url = URI.create(System.getenv("APP_DATABASE_URL"));
        var address = "jdbc:postgresql://" + url.getHost() + ":" + url.getPort() + url.getPath();
        try (var db = DriverManager.getConnection(address, url.getUserInfo(), null)) {
            Orders.pay(db, Integer.parseInt(args[0]));
        }
    }
}
