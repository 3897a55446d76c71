"""Takes a recipe out of the manual, and runs it in its application from apps/."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psycopg

HERE = Path(__file__).resolve().parent
INSTALLED = HERE / ".installed"
PAGE = (HERE / "../../docs/sql-emit.md").read_text(encoding="utf-8")
RECIPES = re.findall(r"^### (.+)", PAGE.partition("\n## Recipes\n")[2].split("\n## ")[0], re.M)


def block(heading: str) -> tuple[str, str]:
    """The language and the text of the only code block under a heading."""
    section = re.split(r"^##+ ", re.split(rf"^##+ {heading}\n", PAGE, flags=re.M)[1], flags=re.M)[0]
    [found] = re.findall(r"^```(\w+)\n(.*?)^```$", section, re.M | re.S)
    return found


class App:
    def __init__(self, folder: Path, url: str, admin: psycopg.Connection) -> None:
        self.folder, self.url, self.admin = folder, url, admin
        self.command: list[str] = []

    def build(self, recipe: str, mistake: tuple[str, str] = ("", "")) -> None:
        """Sets the application up, after replacing the mistake's first text with its second."""
        language, code = block(recipe)
        assert mistake[0] in code
        code = code.replace(*mistake)
        shutil.copytree(HERE / "apps" / recipe.lower(), self.folder)
        match language:
            case "sql":
                self.admin.execute(code)
                self.command = [sys.executable, "main.py"]
            case "python":
                (self.folder / "recipe.py").write_text(code, encoding="utf-8")
                ruff = [INSTALLED / "python/bin/ruff", "--config", HERE / "ruff.toml", "--quiet"]
                for check in ["check"], ["format", "--diff"]:
                    subprocess.run([*ruff, *check, "recipe.py"], cwd=self.folder, check=True)
                self.command = [sys.executable, "main.py"]
            case "js":
                (self.folder / "recipe.mjs").write_text(code, encoding="utf-8")
                (self.folder / "node_modules").symlink_to(INSTALLED / "node/node_modules")
                self.command = ["node", "main.mjs"]
            case "java":
                (self.folder / "Orders.java").write_text(code, encoding="utf-8")
                path = ["-cp", f"{INSTALLED}/java/*:."]
                javac = ["javac", *path, "Main.java", "Orders.java"]
                subprocess.run(javac, cwd=self.folder, check=True)
                self.command = ["java", *path, "Main"]

    def pay(self, order: int) -> str | None:
        """Runs the recipe. Returns what it wrote to stderr if it failed."""
        result = subprocess.run(
            [*self.command, str(order)],
            cwd=self.folder,
            env={**os.environ, "APP_DATABASE_URL": self.url},
            stderr=subprocess.PIPE,
            encoding="utf-8",
            timeout=120,
        )
        return result.stderr if result.returncode else None
