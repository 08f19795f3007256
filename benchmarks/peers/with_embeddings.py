"""No prompt at all: MiniLM's sentence embeddings, and logistic regression."""

from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegressionCV

from benchmarks.peers.harness import serve


def load(job):
    encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")

    def embedded(rows):
        return encoder.encode([row["text"] for row in rows]), [row["label"] for row in rows]

    def fit(task):
        classifier = LogisticRegressionCV(max_iter=1000).fit(*embedded(task["rows"]))
        return {"score": classifier.score(*embedded(task["test"]))}

    return fit


if __name__ == "__main__":
    serve(load)
