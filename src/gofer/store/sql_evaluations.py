"""The part of the store on a database that keeps evaluations and their scores."""

from gofer.core.errors import RunNotFound
from gofer.core.packing import pack, to_json
from gofer.evaluation import Evaluation, EvaluationInfo, Score
from gofer.store.database import Database, as_key, bounded
from gofer.store.leased_log import RUN_NUMBER
from gofer.store.store import Store

_BLANK = "UPDATE gofer_scores SET score = ?, owner = NULL WHERE evaluation = ? AND number = ?"


class SqlEvaluations(Store):
    database: Database

    def save_evaluation(self, info: EvaluationInfo) -> None:
        sql = (
            "INSERT INTO gofer_evaluations (id, name, info) VALUES (?, ?, ?) "
            "ON CONFLICT (id) DO UPDATE SET name = excluded.name, info = excluded.info"
        )
        self.database.write((sql, as_key(info.id), as_key(info.name), _json(info)))

    def save_score(self, evaluation_id: str, score: Score) -> None:
        key, owner = as_key(evaluation_id), as_key(score.user)
        sql = (
            "INSERT INTO gofer_scores VALUES (?, ?, ?, ?) ON CONFLICT (evaluation, number) "
            "DO UPDATE SET score = excluded.score, owner = excluded.owner"
        )
        # Its user may have been deleted while it was being scored.
        blank = f"{_BLANK} AND owner IS NOT NULL AND {RUN_NUMBER} IS NULL"
        self.database.write(
            (sql, key, score.number, _json(score), owner),
            (blank, _json(score.blanked()), key, score.number, as_key(score.run_id)),
        )

    def evaluation(self, evaluation_id: str) -> Evaluation:
        read, key = self.database.read, as_key(evaluation_id)
        for (info,) in read("SELECT info FROM gofer_evaluations WHERE id = ?", key):
            rows = read("SELECT score FROM gofer_scores WHERE evaluation = ?", key)
            scores = [Score(**self.database.load(score)) for (score,) in rows]
            return Evaluation.of(EvaluationInfo(**self.database.load(info)), scores)
        raise RunNotFound(f"There is no evaluation {evaluation_id!r} in the store {self.name}.")

    def evaluations(self, limit: int = 50, *, name: str | None = None) -> list[EvaluationInfo]:
        sql = (
            "SELECT info FROM gofer_evaluations WHERE name = coalesce(?, name) "
            "ORDER BY number DESC LIMIT ?"
        )
        rows = self.database.read(sql, as_key(name), bounded(limit))
        return [EvaluationInfo(**self.database.load(info)) for (info,) in rows]

    def delete_evaluation(self, evaluation_id: str) -> None:
        self.evaluation(evaluation_id)
        self.database.write(("DELETE FROM gofer_evaluations WHERE id = ?", as_key(evaluation_id)))
        self.database.erase()

    def _blank_scores(self, user: str) -> None:
        sql = "SELECT evaluation, score FROM gofer_scores WHERE owner = ?"
        statements = []
        for key, text in self.database.read(sql, as_key(user)):
            score = Score(**self.database.load(text))
            statements.append((_BLANK, _json(score.blanked()), key, score.number))
        self.database.write(*statements)


def _json(row: EvaluationInfo | Score) -> str:
    return to_json(pack(vars(row)))
