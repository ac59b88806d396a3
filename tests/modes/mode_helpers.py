"""What the modes' tests share: a small transformer, its float64 twin, and comparing bits."""

import numpy as np

FRAMEWORKS = ("torch-cpu", "mlx-cpu", "paddle-cpu")
WIDTH, HEADS, KEY_HEADS, HIDDEN, VOCABULARY, LAYERS = 64, 4, 2, 96, 53, 2
HEAD = WIDTH // HEADS


def normal(*shape, seed=0):
    return np.random.RandomState(seed).standard_normal(shape).astype(np.float32)


def bits(b, x):
    """The bytes of a tensor or an array, with every NaN alike."""
    array = b.to_numpy(x) if b.is_tensor(x) else np.array(x)
    array[array != array] = np.nan
    return array.shape, array.tobytes()


def tokens(batch, length):
    return np.random.RandomState(1).randint(VOCABULARY, size=(batch, length)).astype(np.int64)


def weights():
    keys = KEY_HEADS * HEAD
    layer = {"q": (WIDTH, WIDTH), "k": (keys, WIDTH), "v": (keys, WIDTH), "out": (WIDTH, WIDTH)}
    layer |= {"gate": (HIDDEN, WIDTH), "up": (HIDDEN, WIDTH), "down": (WIDTH, HIDDEN)}
    shapes = {f"{name}{i}": shape for i in range(LAYERS) for name, shape in layer.items()}
    shapes |= {"embedding": (VOCABULARY, WIDTH), "head": (VOCABULARY, WIDTH)}
    return {
        name: normal(*shape, seed=seed) / np.float32(np.sqrt(shape[1]))
        for seed, (name, shape) in enumerate(shapes.items())
    }


def logits(b, p, ids, cache=None):
    """With `cache`, a dict that this fills, `ids` follow the positions of the earlier calls."""
    batch, length = ids.shape
    cache = {} if cache is None else cache
    offset = cache[0][0].shape[2] if cache else 0
    x = b.embedding(p["embedding"], ids)
    for i in range(LAYERS):
        h = b.rms_norm(x)
        q, k, v = (
            b.permute_dims(b.reshape(b.linear(h, p[f"{name}{i}"]), (batch, length, -1, HEAD)), (0, 2, 1, 3))
            for name in "qkv"
        )
        q, k = b.rope(q, offset=offset), b.rope(k, offset=offset)
        if i in cache:
            k, v = (b.concat(pair, axis=2) for pair in zip(cache[i], (k, v), strict=True))
        cache[i] = k, v
        mixed = b.permute_dims(b.attention(q, k, v, causal=True), (0, 2, 1, 3))
        x = b.add(x, b.linear(b.reshape(mixed, (batch, length, WIDTH)), p[f"out{i}"]))
        h = b.layer_norm(x)
        gated = b.multiply(b.silu(b.linear(h, p[f"gate{i}"])), b.gelu(b.linear(h, p[f"up{i}"])))
        x = b.add(x, b.linear(gated, p[f"down{i}"]))
    return b.linear(b.rms_norm(x), p["head"])


def on(b, arrays, dtype="float32"):
    return {name: b.asarray(array, dtype) for name, array in arrays.items()}


def trained(b, optimizer, steps):
    """The weights after some steps of predicting the next token."""
    params, state, ids = on(b, weights()), None, tokens(2, 7)
    inputs, targets = b.asarray(ids[:, :-1]), b.asarray(ids[:, 1:])
    for _ in range(steps):
        _, grads = b.backward(lambda p: b.cross_entropy(logits(b, p, inputs), targets), params)
        params, state = b.optimizer_step(optimizer, params, b.clip_grad_norm(grads, 1.0)[0], state)
    return params
