; Runs a grid of GPU threads on one CPU thread. Groups run in turn. In a kernel whose threads cooperate,
; each has a stack, and runs until it has to wait: for its SIMD group of 32, or at its group's barrier.
;
; A thread's state is 0 when it may run, -2 at the barrier, and -1 when it has ended. Otherwise it is the
; number of the SIMD call at which it waits. Where lanes have diverged, the earliest call goes first.

; Set for each launch. The fourth component is 1.
@rig_groups = global <4 x i32> zeroinitializer
@rig_group_size = global <4 x i32> zeroinitializer
@rig_grid_size = global <4 x i32> zeroinitializer
; Set for each group. One at the edge of the grid may be smaller.
@rig_group = global <4 x i32> zeroinitializer
@rig_this_size = global <4 x i32> zeroinitializer

; A lane posts its operands before it waits. It then reads a copy, which later posts don't change.
@rig_posted = global [2048 x i8] zeroinitializer, align 32
@rig_shown = global [2048 x i8] zeroinitializer, align 32
@rig_active = global i32 0
@rig_thread = global i32 0

@kernel = internal global ptr null
@states = internal global [1024 x i32] zeroinitializer, align 128
@pointers = internal global [1024 x ptr] zeroinitializer
@own_pointer = internal global ptr null

; Saves the registers that a callee must keep, and goes on from the stack at `to`.
define internal void @switch(ptr %from, ptr %to) naked noinline {
  call void asm sideeffect "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15", ""()
  call void asm sideeffect "mov %rsp, (%rdi); mov (%rsi), %rsp", ""()
  call void asm sideeffect "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret", ""()
  unreachable
}

define void @rig_wait(i32 %state) {
  %thread = load i32, ptr @rig_thread
  %state_at = getelementptr i32, ptr @states, i32 %thread
  store i32 %state, ptr %state_at
  %pointer_at = getelementptr ptr, ptr @pointers, i32 %thread
  call void @switch(ptr %pointer_at, ptr @own_pointer)
  ret void
}

define internal void @start_thread() {
  %kernel = load ptr, ptr @kernel
  %thread = load i32, ptr @rig_thread
  call void %kernel(i32 %thread)
  call void @rig_wait(i32 -1)
  unreachable
}

; Runs 32 lanes until none can go on. True if some are at the barrier, which they pass in the next round.
define internal i1 @run_simd_group(i32 %first) {
entry:
  %states_at = getelementptr i32, ptr @states, i32 %first
  br label %choose
choose:
  %states = load <32 x i32>, ptr %states_at
  %earliest = call i32 @llvm.vector.reduce.umin.v32i32(<32 x i32> %states)
  %one = insertelement <32 x i32> poison, i32 %earliest, i32 0
  %all = shufflevector <32 x i32> %one, <32 x i32> poison, <32 x i32> zeroinitializer
  %there = icmp eq <32 x i32> %states, %all
  %stuck = icmp uge i32 %earliest, -2
  br i1 %stuck, label %done, label %show
show:
  %active = bitcast <32 x i1> %there to i32
  store i32 %active, ptr @rig_active
  call void @llvm.memcpy.p0.p0.i64(ptr @rig_shown, ptr @rig_posted, i64 2048, i1 false)
  br label %resume
resume:
  %left = phi i32 [%active, %show], [%rest, %resume]
  %lane = call i32 @llvm.cttz.i32(i32 %left, i1 true)
  %thread = add i32 %first, %lane
  store i32 %thread, ptr @rig_thread
  %pointer_at = getelementptr ptr, ptr @pointers, i32 %thread
  call void @switch(ptr @own_pointer, ptr %pointer_at)
  %lower = sub i32 %left, 1
  %rest = and i32 %left, %lower
  %more = icmp ne i32 %rest, 0
  br i1 %more, label %resume, label %choose
done:
  %waiting = icmp eq <32 x i32> %states, splat (i32 -2)
  %released = select <32 x i1> %waiting, <32 x i32> zeroinitializer, <32 x i32> %states
  store <32 x i32> %released, ptr %states_at
  %alive = icmp eq i32 %earliest, -2
  ret i1 %alive
}

define internal void @run_together(i32 %count, ptr %stacks, i32 %stack_size) {
entry:
  call void @llvm.memset.p0.i64(ptr @states, i8 -1, i64 4096, i1 false)
  br label %prepare
prepare:
  ; A new stack holds six registers for @switch to pop, and the address that it returns to.
  %thread = phi i32 [0, %entry], [%next, %prepare]
  %next = add i32 %thread, 1
  %offset = mul i32 %next, %stack_size
  %top = getelementptr i8, ptr %stacks, i32 %offset
  %return_at = getelementptr i8, ptr %top, i32 -16
  store ptr @start_thread, ptr %return_at
  %pointer = getelementptr i8, ptr %top, i32 -64
  %pointer_at = getelementptr ptr, ptr @pointers, i32 %thread
  store ptr %pointer, ptr %pointer_at
  %state_at = getelementptr i32, ptr @states, i32 %thread
  store i32 0, ptr %state_at
  %unprepared = icmp ult i32 %next, %count
  br i1 %unprepared, label %prepare, label %round
round:
  br label %simd_group
simd_group:
  %first = phi i32 [0, %round], [%after, %simd_group]
  %any_before = phi i1 [false, %round], [%any, %simd_group]
  %alive = call i1 @run_simd_group(i32 %first)
  %any = or i1 %any_before, %alive
  %after = add i32 %first, 32
  %more = icmp ult i32 %after, %count
  br i1 %more, label %simd_group, label %barrier
barrier:
  br i1 %any, label %round, label %done
done:
  ret void
}

define internal void @run_in_turn(i32 %count) {
entry:
  %kernel = load ptr, ptr @kernel
  br label %run
run:
  %thread = phi i32 [0, %entry], [%next, %run]
  call void %kernel(i32 %thread)
  %next = add i32 %thread, 1
  %more = icmp ult i32 %next, %count
  br i1 %more, label %run, label %done
done:
  ret void
}

; The position of the `index`th cell of a box, whose first axis varies fastest.
define <4 x i32> @rig_position(i32 %index, ptr %box_at) {
  %box = load <4 x i32>, ptr %box_at
  %width = extractelement <4 x i32> %box, i32 0
  %height = extractelement <4 x i32> %box, i32 1
  %x = urem i32 %index, %width
  %row = udiv i32 %index, %width
  %y = urem i32 %row, %height
  %z = udiv i32 %row, %height
  %with_x = insertelement <4 x i32> zeroinitializer, i32 %x, i32 0
  %with_y = insertelement <4 x i32> %with_x, i32 %y, i32 1
  %with_z = insertelement <4 x i32> %with_y, i32 %z, i32 2
  ret <4 x i32> %with_z
}

; `stacks` is null for a kernel whose threads never wait.
define void @rig_launch(ptr %kernel, ptr %start_group, ptr %stacks, i32 %stack_size) {
entry:
  store ptr %kernel, ptr @kernel
  ; Apple's GPUs flush subnormals, as these two bits of the control register make the CPU do.
  %control = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %control)
  %usual = load i32, ptr %control
  %flushing = or i32 %usual, u0x8040
  store i32 %flushing, ptr %control
  call void @llvm.x86.sse.ldmxcsr(ptr %control)
  %groups = load <4 x i32>, ptr @rig_groups
  %total = call i32 @llvm.vector.reduce.mul.v4i32(<4 x i32> %groups)
  %size = load <4 x i32>, ptr @rig_group_size
  %grid = load <4 x i32>, ptr @rig_grid_size
  %alone = icmp eq ptr %stacks, null
  br label %group
group:
  %index = phi i32 [0, %entry], [%next, %step]
  %position = call <4 x i32> @rig_position(i32 %index, ptr @rig_groups)
  store <4 x i32> %position, ptr @rig_group
  %corner = mul <4 x i32> %position, %size
  %room = sub <4 x i32> %grid, %corner
  %this_size = call <4 x i32> @llvm.umin.v4i32(<4 x i32> %room, <4 x i32> %size)
  store <4 x i32> %this_size, ptr @rig_this_size
  %count = call i32 @llvm.vector.reduce.mul.v4i32(<4 x i32> %this_size)
  call void %start_group()
  br i1 %alone, label %in_turn, label %together
in_turn:
  call void @run_in_turn(i32 %count)
  br label %step
together:
  call void @run_together(i32 %count, ptr %stacks, i32 %stack_size)
  br label %step
step:
  %next = add i32 %index, 1
  %more = icmp ult i32 %next, %total
  br i1 %more, label %group, label %done
done:
  store i32 %usual, ptr %control
  call void @llvm.x86.sse.ldmxcsr(ptr %control)
  ret void
}

; LLVM's call for rounding to bfloat16, to nearest and ties to even.
define bfloat @__truncsfbf2(float %x) {
  %bits = bitcast float %x to i32
  %high = lshr i32 %bits, 16
  %odd = and i32 %high, 1
  %biased = add i32 %bits, u0x7FFF
  %tied = add i32 %biased, %odd
  %rounded = lshr i32 %tied, 16
  %is_nan = fcmp uno float %x, %x
  %chosen = select i1 %is_nan, i32 u0x7FC0, i32 %rounded
  %short = trunc i32 %chosen to i16
  %out = bitcast i16 %short to bfloat
  ret bfloat %out
}
