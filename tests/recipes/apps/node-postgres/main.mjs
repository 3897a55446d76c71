import pg from "pg";
import { pay } from "./recipe.mjs";

const pool = new pg.Pool({ connectionString: process.env.APP_DATABASE_URL });
try {
  await pay(pool, Number(process.argv[2]));
} finally {
  await pool.end();
}
