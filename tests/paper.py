"""The oracle: section 3 of the paper in float64 NumPy, one sentence and one head at a time."""

import numpy as np


def log_softmax(x):
    x = x - x.max(axis=-1, keepdims=True)
    return x - np.log(np.exp(x).sum(axis=-1, keepdims=True))


def positional_encoding(length, d_model):
    table = np.zeros((length, d_model))
    for column in range(d_model):
        wave = np.cos if column % 2 else np.sin
        table[:, column] = wave(np.arange(length) / 10000 ** (2 * (column // 2) / d_model))
    return table


class PaperModel:
    def __init__(self, weights, pre_norm=False):
        self.w = {name: value.astype("float64") for name, value in weights.items()}
        self.pre_norm = pre_norm
        self.layers = sum(name.endswith("cross_attention/query/bias") for name in weights)
        self.attention = {}

    def multi_head(self, name, x, memory, causal=False):
        def project(part, inputs, head):
            w = self.w
            return inputs @ w[f"{name}/{part}/kernel"][:, head] + w[f"{name}/{part}/bias"][head]

        w_o = self.w[f"{name}/output/kernel"]
        heads, self.attention[name] = [], []
        for head in range(len(w_o)):
            q, k = project("query", x, head), project("key", memory, head)
            scores = q @ k.T / np.sqrt(k.shape[1])
            if causal:
                scores[np.triu_indices(len(x), 1)] = -np.inf
            self.attention[name].append(np.exp(log_softmax(scores)))
            heads.append(self.attention[name][-1] @ project("value", memory, head))
        return np.hstack(heads) @ np.vstack(w_o) + self.w[f"{name}/output/bias"]

    def feed_forward(self, name, x):
        inner = np.maximum(0, x @ self.w[f"{name}/expand/kernel"] + self.w[f"{name}/expand/bias"])
        return inner @ self.w[f"{name}/narrow/kernel"] + self.w[f"{name}/narrow/bias"]

    def norm(self, name, x):
        standard = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return standard * self.w[f"{name}/gamma"] + self.w[f"{name}/beta"]

    def sublayer(self, name, x, function):
        norm = f"{name}_residual/norm"
        if self.pre_norm:
            return x + function(name, self.norm(norm, x))
        return self.norm(norm, x + function(name, x))

    def stack(self, side, ids, memory=None):
        table = self.w["embedding/embeddings"]
        positions = self.w.get("embedding/position_embeddings")
        if positions is None:
            positions = positional_encoding(len(ids), table.shape[1])
        x = table[ids] * np.sqrt(table.shape[1]) + positions[: len(ids)]
        for block in (f"{side}_{index}" for index in range(self.layers)):
            x = self.sublayer(
                f"{block}/self_attention",
                x,
                lambda n, x: self.multi_head(n, x, x, side == "decoder"),
            )
            if memory is not None:
                x = self.sublayer(
                    f"{block}/cross_attention", x, lambda n, x: self.multi_head(n, x, memory)
                )
            x = self.sublayer(f"{block}/feed_forward", x, self.feed_forward)
        return self.norm(f"{side}_norm", x) if self.pre_norm else x

    def logits(self, source, target):
        decoded = self.stack("decoder", target, self.stack("encoder", source))
        return decoded @ self.w["embedding/embeddings"].T

    def log_probability(self, source, labels):
        log_probs = log_softmax(self.logits(source, [2, *labels[:-1]]))
        return log_probs[np.arange(len(labels)), labels].sum()
