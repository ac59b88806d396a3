"""Bodies, in LLVM's text, for the `air.*` functions that Apple's driver supplies.

The mathematical ones are the C library's, the `fast_` ones too, so Apple's own error is not modelled. A SIMD
group adds in a balanced tree, which is a guess: Apple doesn't publish the order.
"""

import re

_LIBM = (
    "acos acosh asin asinh atan atan2 atanh cos cosh exp exp10 exp2 fmod ldexp log log10 log2 pow sin sinh"
)
LIBM = (*_LIBM.split(), "tan", "tanh", "nextafter")
_IN_LLVM = {"fmax": "maximumnum", "fmin": "minimumnum"} | {
    name: name for name in ("ceil", "fabs", "floor", "fma", "rint", "round", "sqrt", "trunc")
}
_BITS = {"half": 16, "bfloat": 16, "float": 32, "i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64}
_SUFFIXES = {"half": "f16", "bfloat": "bf16", "float": "f32"}


def body(name, result, types):
    """The lines of `air.<name>`, whose parameters are %a0, %a1 and so on; None if it is unknown.

    A SIMD call has its place in the program as a last parameter, %site.
    """
    stem, *tags = name.removeprefix("fast_").split(".")
    if stem.startswith("simd"):
        return _across_lanes(stem, tags, result, types)
    if stem == "convert":
        return _convert(tags[0], result, tags[2], types[0])
    if stem == "atomic":
        return _atomic(tags[1], tags[2], result, types)
    return _in_one_lane(stem, tags, result, types)


def _element(kind):
    """The number of components of a type, and their type."""
    vector = re.fullmatch(r"<(\d+) x (\w+)>", kind)
    return (int(vector[1]), vector[2]) if vector else (1, kind)


def _suffix(kind):
    count, element = _element(kind)
    return f"v{count}" * (count > 1) + _SUFFIXES.get(element, element)


def _llvm(function, kind, *operands):
    return f"call {kind} @llvm.{function}.{_suffix(kind)}({', '.join(f'{kind} {x}' for x in operands)})"


def _returning(kind, expression):
    return [f"%out = {expression}", f"ret {kind} %out"]


def _in_one_lane(stem, tags, t, types):
    operands = [f"%a{at}" for at in range(len(types))]
    if stem == "nextafter" and t == "half":
        return _next_half()
    if stem in LIBM and t in ("float", "half"):
        wide = ["i32" if kind == "i32" else "float" for kind in types]
        lines = [f"%w{at} = {_cast(kind, f'%a{at}', wide[at])}" for at, kind in enumerate(types)]
        lines.append(f"%y = call float @{stem}f({', '.join(f'{w} %w{at}' for at, w in enumerate(wide))})")
        return lines + _returning(t, _cast("float", "%y", t))
    if stem in _IN_LLVM:
        return _returning(t, _llvm(_IN_LLVM[stem], t, *operands))
    match stem:
        case "wg":
            return ["call void @rig_wait(i32 -2)", "ret void"]
        case "min" | "max":
            return _returning(t, _llvm(tags[0] + stem, t, *operands))
        case "clamp":
            high, low = (tags[0] + "max", tags[0] + "min") if len(tags) > 1 else ("maximumnum", "minimumnum")
            return [f"%y = {_llvm(high, t, '%a0', '%a1')}", *_returning(t, _llvm(low, t, "%y", "%a2"))]
        case "abs":
            return _returning(t, f"call {t} @llvm.abs.{_suffix(t)}({t} %a0, i1 false)")
        case "rsqrt":
            return [f"%y = {_llvm('sqrt', t, '%a0')}", *_returning(t, f"fdiv {t} 1.0, %y")]
        case "sincos":
            cosine = ["%y = call float @cosf(float %a0)", f"store float %y, {types[1]} %a1"]
            return cosine + _returning(t, "call float @sinf(float %a0)")
        case "all" | "any":
            function = f"llvm.vector.reduce.{'and' if stem == 'all' else 'or'}.{_suffix(types[0])}"
            return _returning(t, f"call i1 @{function}({types[0]} %a0)")
        case "dot":
            total = f"call {t} @llvm.vector.reduce.fadd.{_suffix(types[0])}({t} -0.0, {types[0]} %y)"
            return [f"%y = fmul {types[0]} %a0, %a1", *_returning(t, total)]
        case "get_simdgroup_size":
            return [f"ret {t} 32"]
        case "is_uniform":
            return ["ret i1 true"]
        case "normalize_function_constant_predicate":
            return [f"%y = icmp ne {types[0]} %a0, 0", *_returning(t, f"zext i1 %y to {t}")]
    return None


def _cast(source, value, target):
    how = "bitcast" if source == target else "fpext" if target == "float" else "fptrunc"
    return f"{how} {source} {value} to {target}"


def _next_half():
    return [
        "%bits = bitcast half %a0 to i16",
        "%upward = fcmp ogt half %a1, %a0",
        "%positive = fcmp ogt half %a0, 0.0",
        "%outward = icmp eq i1 %upward, %positive",
        "%step = select i1 %outward, i16 1, i16 -1",
        "%stepped = add i16 %bits, %step",
        "%smallest = select i1 %upward, i16 1, i16 u0x8001",
        "%zero = fcmp oeq half %a0, 0.0",
        "%chosen = select i1 %zero, i16 %smallest, i16 %stepped",
        "%next = bitcast i16 %chosen to half",
        "%stays = fcmp ueq half %a0, %a1",
        "%nan = fcmp uno half %a0, %a0",
        "%same = select i1 %nan, half %a0, half %a1",
        *_returning("half", "select i1 %stays, half %same, half %next"),
    ]


def _convert(to, target, of, source):
    """`to` and `of` are f, s or u: float, signed or unsigned."""
    (count, element), (_, given) = _element(target), _element(source)
    if to == of == "f":
        wide = f"<{count} x float>" if count > 1 else "float"
        up = f"{'bitcast' if given == 'float' else 'fpext'} {source} %a0 to {wide}"
        down = f"{'bitcast' if element == 'float' else 'fptrunc'} {wide} %y to {target}"
        return [f"%y = {up}", *_returning(target, down)]
    if element == "i1":
        return _returning(target, f"{'fcmp une' if of == 'f' else 'icmp ne'} {source} %a0, zeroinitializer")
    if of == "f":
        function = f"llvm.fpto{to}i.sat.{_suffix(target)}.{_suffix(source)}"
        return _returning(target, f"call {target} @{function}({source} %a0)")
    if to == "f":
        return _returning(target, f"{of}itofp {source} %a0 to {target}")
    growth = _BITS[element] - _BITS[given]
    how = "trunc" if growth < 0 else "bitcast" if growth == 0 else "sext" if of == "s" else "zext"
    return _returning(target, f"{how} {source} %a0 to {target}")


def _atomic(action, tag, t, types):
    """No other thread runs meanwhile, so plain loads and stores serve."""
    cell = f"{types[0]} %a0"
    if action == "store":
        return [f"store {types[1]} %a1, {cell}", "ret void"]
    old = f"%old = load {t}, {cell}"
    if action == "load":
        return [old, f"ret {t} %old"]
    if action == "add":
        new = [f"%new = {'fadd' if t == 'float' else 'add'} {t} %old, %a1"]
    elif action == "cmpxchg":
        new = [
            f"%bits = load i32, {cell}",
            f"%expected = load i32, {types[1]} %a1",
            "%same = icmp eq i32 %bits, %expected",
            f"store {t} %old, {types[1]} %a1",
            f"%new = select i1 %same, {t} %a2, {t} %old",
        ]
    else:
        return None
    return [old, *new, f"store {t} %new, {cell}", f"ret {t} %old"]


def _slots(area, kind, operand):
    """Where 32 lanes' values lie. Each size has its own place, as diverged lanes may post others."""
    count, element = _element(kind)
    offset = 1024 * operand + 4 * count * max(_BITS[element], 8)
    return f"getelementptr (i8, ptr @rig_{area}, i32 {offset})"


def _meet(*kinds):
    """Post the first operands, and wait for the other lanes."""
    lines = ["%thread = load i32, ptr @rig_thread", "%lane = and i32 %thread, 31"]
    for at, kind in enumerate(kinds):
        lines.append(f"%slot{at} = getelementptr {kind}, ptr {_slots('posted', kind, at)}, i32 %lane")
        lines.append(f"store {kind} %a{at}, ptr %slot{at}")
    return [*lines, "call void @rig_wait(i32 %site)", "%active = load i32, ptr @rig_active"]


def _read(into, kind, operand, lane):
    return [
        f"{into}_at = getelementptr {kind}, ptr {_slots('shown', kind, operand)}, i32 {lane}",
        f"{into} = load {kind}, ptr {into}_at",
    ]


def _across_lanes(stem, tags, t, types):
    if stem == "simdgroup" and tags == ["barrier"]:
        return ["call void @rig_wait(i32 %site)", "ret void"]
    if stem == "simdgroup_matrix_8x8_multiply_accumulate":
        return _multiply_tiles(*types[:2])
    action = stem.removeprefix("simd_")
    if action in ("all", "any"):
        return [
            *_meet("i1"),
            f"%bytes = load <32 x i8>, ptr {_slots('shown', 'i8', 0)}, align 1",
            "%flags = trunc <32 x i8> %bytes to <32 x i1>",
            "%bits = bitcast <32 x i1> %flags to i32",
            "%set = and i32 %bits, %active",
            *_returning("i1", "icmp eq i32 %set, %active" if action == "all" else "icmp ne i32 %set, 0"),
        ]
    if action.startswith(("shuffle", "broadcast")):
        return _shuffle(action, t, types)
    if action.rpartition("_")[2] in ("sum", "product", "max", "min"):
        return _combine(action, tags[0], t)
    return None


def _shuffle(action, t, types):
    """A lane beyond the group gives the filling, or else the caller's own value. An idle lane gives 0."""
    fills = "fill" in action
    how = {"up": "sub", "down": "add", "xor": "xor"}.get(action.rpartition("_")[2])
    return [
        *_meet(*[t] * (1 + fills)),
        f"%given = zext i16 %a{1 + fills} to i32",
        f"%source = {how} i32 %lane, %given" if how else "%source = and i32 %given, 31",
        "%inside = icmp ult i32 %source, 32",
        "%wrapped = and i32 %source, 31",
        *_read("%value", t, 0, "%wrapped"),
        *(_read("%beyond", t, 1, "%wrapped") if fills else [f"%beyond = bitcast {t} %a0 to {t}"]),
        "%shifted = lshr i32 %active, %wrapped",
        "%busy = trunc i32 %shifted to i1",
        f"%found = select i1 %busy, {t} %value, {t} zeroinitializer",
        *_returning(t, f"select i1 %inside, {t} %found, {t} %beyond"),
    ]


def _combine(action, tag, t):
    """Reductions and prefixes, as five steps over a vector of all the lanes."""
    kind, row, is_float = action.rpartition("_")[2], f"<32 x {t}>", t in _SUFFIXES
    if t not in _BITS:
        return None
    if kind in ("sum", "product"):
        identity = f"{int(kind == 'product')}{'.0' * is_float}"
        instruction = "f" * is_float + ("add" if kind == "sum" else "mul")

        def join(x, y):
            return f"{instruction} {row} {x}, {y}"
    else:
        identity = "%a0"

        def join(x, y):
            return _llvm(f"{kind}imumnum" if is_float else tag + kind, row, x, y)

    def moved(vector, sources):
        mask = ", ".join(f"i32 {source if source >= 0 else 32}" for source in sources)
        return f"shufflevector {row} {vector}, {row} %neutral, <32 x i32> <{mask}>"

    lines = [
        *_meet(t),
        f"%one = insertelement {row} poison, {t} {identity}, i32 0",
        f"%neutral = shufflevector {row} %one, {row} poison, <32 x i32> zeroinitializer",
        f"%posted = load {row}, ptr {_slots('shown', t, 0)}, align 1",
        "%busy = bitcast i32 %active to <32 x i1>",
        f"%v0 = select <32 x i1> %busy, {row} %posted, {row} %neutral",
    ]
    for step in range(5):
        sources = [lane - (1 << step) if "prefix" in action else lane ^ (1 << step) for lane in range(32)]
        lines += [
            f"%u{step} = {moved(f'%v{step}', sources)}",
            f"%v{step + 1} = {join(f'%u{step}', f'%v{step}')}",
        ]
    lines.append(f"%all = {moved('%v5', [lane - ('exclusive' in action) for lane in range(32)])}")
    return lines + _returning(t, f"extractelement {row} %all, i32 {'%lane' if 'prefix' in action else 0}")


def _multiply_tiles(left, right):
    """A·B + C for 8×8 tiles. A lane holds a pair: its bits 4, 2, 1 give the row, and 3, 0 the columns."""
    pair = "<2 x float>"
    lines = [*_meet(left, right), "%row = and i32 %lane, 22", "%columns = and i32 %lane, 9"]
    total = "%a2"
    for k in range(8):
        lines += [f"%from_a{k} = or i32 %row, {(k & 4) << 1 | (k & 2) >> 1}"]
        lines += [f"%from_b{k} = or i32 %columns, {(k & 4) << 2 | (k & 3) << 1}"]
        for side, kind, at in (("a", left, 0), ("b", right, 1)):
            lines += _read(f"%{side}_{k}", kind, at, f"%from_{side}{k}")
            lines += [f"%{side}w{k} = {'bitcast' if kind == pair else 'fpext'} {kind} %{side}_{k} to {pair}"]
        lines += [f"%x{k} = shufflevector {pair} %aw{k}, {pair} poison, <2 x i32> splat (i32 {k & 1})"]
        lines += [f"%sum{k} = {_llvm('fma', pair, f'%x{k}', f'%bw{k}', total)}"]
        total = f"%sum{k}"
    return [*lines, f"ret {pair} {total}"]
