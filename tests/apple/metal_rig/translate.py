"""From a kernel in Apple's dialect of LLVM to a module for x86, as text. No pass optimizes it."""

import itertools
import re

from . import intrinsics
from .wheels import CannotRun

_FROM_THE_SCHEDULER = """
@rig_groups = external global <4 x i32>
@rig_group_size = external global <4 x i32>
@rig_grid_size = external global <4 x i32>
@rig_group = external global <4 x i32>
@rig_this_size = external global <4 x i32>
@rig_posted = external global [2048 x i8]
@rig_shown = external global [2048 x i8]
@rig_active = external global i32
@rig_thread = external global i32
declare void @rig_wait(i32)
declare <4 x i32> @rig_position(i32, ptr)
"""
_UNWANTED = re.compile(
    r"^(target |attributes |!|@llvm\.|source_filename|;).*|^.*@llvm\.(lifetime|experimental\.noalias).*"
    r'|(, ![\w.]+ !\d+)+$| #\d+|,? section "air\.\w+"| "air-[\w-]+"',
    re.M,
)
# LLVM aborts where it tests the sign bit of a plain bitcast.
_BITS_OF_A_BFLOAT = r"""%pair\1 = insertelement <2 x bfloat> zeroinitializer, bfloat \2, i32 0
  %bits\1 = bitcast <2 x bfloat> %pair\1 to i32
  %\1 = trunc i32 %bits\1 to i16"""
_TYPE = r"<\d+ x \w+>|ptr addrspace\(\d\)|\w+"
# Each built-in, as a vector or as one number.
_VECTORS = {
    "thread_position_in_grid": "%global",
    "thread_position_in_threadgroup": "%local",
    "threadgroup_position_in_grid": "%group",
    "threadgroups_per_grid": "%groups",
    "threads_per_grid": "%grid_size",
    "threads_per_threadgroup": "%this_size",
}
_NUMBERS = {
    "thread_index_in_threadgroup": "%thread",
    "thread_index_in_simdgroup": "%lane",
    "simdgroup_index_in_threadgroup": "%simd_group",
    "simdgroups_per_threadgroup": "%simd_groups",
    "threads_per_simdgroup": "32",
    "thread_execution_width": "32",
}


def for_x86(ir, name, parameters):
    """The module, with the functions `run_thread`, `start_group` and `set_constants`, and a table `buffers`.

    Function constants become globals called `constant.<name>`, so that one compilation serves all values.
    """
    constants = dict(re.findall(r'@(\S+MTL_FC_INIT\w+), !"\w+", !"(\w+)"', ir))
    setters = re.findall(r'^define .*?(@\S+)\(\).* section "air.static_init"', ir, re.M)
    ir = _UNWANTED.sub("", _with_tiles_as_pairs(ir))
    # x86 faults on a vector that isn't aligned as promised, and NumPy's views may start anywhere.
    ir = re.sub(r"^(  (store|%\S+ = load) .*, align )\d+$", r"\g<1>1", ir, flags=re.M)
    ir = re.sub(r"%(\d+) = bitcast bfloat (\S+) to i16", _BITS_OF_A_BFLOAT, ir)
    for symbol, constant in constants.items():
        declaration = rf"^@{re.escape(symbol)} = .* constant (\w+) undef"
        ir = re.sub(declaration, rf"@{symbol} = addrspace(2) global \1 zeroinitializer", ir, flags=re.M)
        ir = ir.replace(f"@{symbol}", f"@constant.{constant}")
    ir = _with_intrinsics(ir, name)
    calls = [f"call void {setter}()" for setter in setters]
    libm = [f"declare float @{function}f(...)" for function in intrinsics.LIBM]
    return "\n".join(
        [
            ir,
            _FROM_THE_SCHEDULER,
            *libm,
            _function("void @set_constants()", [*calls, "ret void"]),
            _start_group(ir),
            _run_thread(ir, name, parameters),
        ]
    )


def waits(ir):
    """Whether a kernel's threads wait for each other."""
    return "@air.simd" in ir or "@air.wg.barrier" in ir


def _function(head, lines):
    return f"define {head} {{\n  " + "\n  ".join(lines) + "\n}"


def _with_tiles_as_pairs(ir):
    """An 8×8 tile is a vector of 64, of which a lane uses two. Memory keeps its layout."""

    def narrowed(match):
        line = match[0]
        if re.search(r"= (alloca|getelementptr|type) ", line):
            return line
        if shuffle := re.match(
            r"(.* shufflevector <(\d+) x .*), <\d+ x i32> <i32 (\w+), i32 (\w+)[,>]", line
        ):
            start, width, *picks = shuffle.groups()
            picks = [int(x) - 62 if width == "64" and x.isdigit() and int(x) >= 64 else x for x in picks]
            line = f"{start}, <2 x i32> <i32 {picks[0]}, i32 {picks[1]}>"
        line = re.sub(r"(<64 x \w+>) <(\w+ [^,]+, \w+ [^,]+),[^>]*>", r"\1 <\2>", line)
        return line.replace("<64 x ", "<2 x ")

    return re.sub(r"^.*<64 x .*$", narrowed, ir, flags=re.M) if "<64 x " in ir else ir


def _with_intrinsics(ir, kernel):
    def defined(match):
        result, name = re.findall(_TYPE, match[1])[-1], match[2]
        listed = re.sub(r"(captures|dereferenceable)\([^)]*\)", "", match[3])
        types = [re.match(_TYPE, part.strip())[0] for part in listed.split(",") if part]
        lines = intrinsics.body(name, result, types)
        if lines is None:
            raise CannotRun(f"the kernel {kernel} calls air.{name}, for which the rig has no body")
        head = [f"{kind} %a{at}" for at, kind in enumerate(types)] + ["i32 %site"] * name.startswith("simd")
        return _function(f"internal {result} @air.{name}({', '.join(head)})", lines)

    sites = itertools.count(1)
    ir = re.sub(r"(call .*@air\.simd.*)\)$", lambda call: f"{call[1]}, i32 {next(sites)})", ir, flags=re.M)
    return re.sub(r"^declare (.*) @air\.([\w.]+)\((.*)\).*$", defined, ir, flags=re.M)


def _start_group(ir):
    """Threadgroup memory starts as NaN, so that a read before a write shows."""
    lines = []
    for symbol, kind in re.findall(r"^(@\S+) = .*addrspace\(3\) global (.*) undef", ir, re.M):
        size = f"ptrtoint (ptr getelementptr ({kind}, ptr null, i32 1) to i64)"
        lines.append(f"call void @llvm.memset.p3.i64(ptr addrspace(3) {symbol}, i8 -1, i64 {size}, i1 false)")
    return _function("void @start_group()", [*lines, "ret void"])


def _run_thread(ir, name, parameters):
    listed = re.search(rf'^define .*@"?{re.escape(name)}"?\((.*)\)', ir, re.M)[1]
    types = [re.match(_TYPE, part.strip(", "))[0] for part in re.split(r"%\d+", listed)[:-1]]
    lines = [f"%{x} = load <4 x i32>, ptr @rig_{x}" for x in ("group", "groups", "group_size", "grid_size")]
    lines += [
        "%this_size = load <4 x i32>, ptr @rig_this_size",
        "%local = call <4 x i32> @rig_position(i32 %thread, ptr @rig_this_size)",
        "%corner = mul <4 x i32> %group, %group_size",
        "%global = add <4 x i32> %corner, %local",
        "%lane = and i32 %thread, 31",
        "%simd_group = lshr i32 %thread, 5",
        "%count = call i32 @llvm.vector.reduce.mul.v4i32(<4 x i32> %this_size)",
        "%padded = add i32 %count, 31",
        "%simd_groups = lshr i32 %padded, 5",
    ]
    for at, (parameter, kind) in enumerate(zip(parameters, types, strict=True)):
        if parameter.kind == "buffer":
            lines.append(f"%p{at} = load {kind}, ptr getelementptr (ptr, ptr @buffers, i32 {at})")
            continue
        wide = kind.replace("i16", "i32")
        if parameter.kind in _NUMBERS:
            value = f"bitcast i32 {_NUMBERS[parameter.kind]} to i32"
        elif parameter.kind not in _VECTORS:
            raise CannotRun(f"the kernel {name} takes air.{parameter.kind}, which the rig doesn't supply")
        elif wide == "i32":
            value = f"extractelement <4 x i32> {_VECTORS[parameter.kind]}, i32 0"
        else:
            mask = ", ".join(f"i32 {axis}" for axis in range(int(kind[1])))
            value = f"shufflevector <4 x i32> {_VECTORS[parameter.kind]}, <4 x i32> poison, {wide} <{mask}>"
        lines.append(f"%w{at} = {value}")
        lines.append(f"%p{at} = {'bitcast' if kind == wide else 'trunc'} {wide} %w{at} to {kind}")
    lines.append(f'call void @"{name}"({", ".join(f"{kind} %p{at}" for at, kind in enumerate(types))})')
    table = f"@buffers = global [{len(types)} x ptr] zeroinitializer\n"
    return table + _function("void @run_thread(i32 %thread)", [*lines, "ret void"])
