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
        sql = "SELECT info FROM gofer_evaluations WHERE id = ?"
        for (info,) in self.database.read(sql, as_key(evaluation_id)):
            return self._with_scores(EvaluationInfo(**self.database.load(info)))
        raise RunNotFound(f"There is no evaluation {evaluation_id!r} in the store {self.name}.")

    def evaluations(self, limit: int = 50, *, name: str | None = None) -> list[EvaluationInfo]:
        sql = (
            "SELECT info, (SELECT count(*) FROM gofer_scores WHERE evaluation = id) "
            "FROM gofer_evaluations WHERE name = coalesce(?, name) ORDER BY number DESC LIMIT ?"
        )
        rows = self.database.read(sql, as_key(name), bounded(limit))
        found = ((EvaluationInfo(**self.database.load(info)), n) for info, n in rows)
        # Totals are saved as an evaluation ends, so they are behind if it runs or was killed.
        return [info if info.scored == n else self._with_scores(info).info for info, n in found]

    def delete_evaluation(self, evaluation_id: str) -> None:
        self.evaluation(evaluation_id)
        self.database.write(("DELETE FROM gofer_evaluations WHERE id = ?", as_key(evaluation_id)))
        self.database.erase()

    def _with_scores(self, info: EvaluationInfo) -> Evaluation:
        sql = "SELECT score FROM gofer_scores WHERE evaluation = ?"
        rows = self.database.read(sql, as_key(info.id))
        return Evaluation.of(info, [Score(**self.database.load(score)) for (score,) in rows])

    def _blank_scores(self, user: str) -> None:
        sql = "SELECT evaluation, score FROM gofer_scores WHERE owner = ?"
        statements = []
        for key, text in self.database.read(sql, as_key(user)):
            score = Score(**self.database.load(text))
            statements.append((_BLANK, _json(score.blanked()), key, score.number))
        self.database.write(*statements)


def _json(row: EvaluationInfo | Score) -> str:
    return to_json(pack(vars(row)))
