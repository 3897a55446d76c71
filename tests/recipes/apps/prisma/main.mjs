import { PrismaPg } from "@prisma/adapter-pg";
import { PrismaClient } from "@prisma/client";
import { pay } from "./recipe.mjs";

const prisma = new PrismaClient({
  adapter: new PrismaPg({ connectionString: process.env.APP_DATABASE_URL }),
  // The defaults of a few seconds can run out on a busy machine.
  transactionOptions: { maxWait: 60_000, timeout: 60_000 },
});
try {
  await pay(prisma, Number(process.argv[2]));
} finally {
  await prisma.$disconnect();
}
