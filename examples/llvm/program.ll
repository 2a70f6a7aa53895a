; What a compiler might emit for:
;
;   def range(n) = if n == 0 then nil else cell(range(n - 1), n)
;   def sum(list) = if list == nil then 0 else list.value + sum(list.next)
;   def program(n) = let list = range(n) in set list.next = range(n); sum(list)
;
; A reference that lives across a call sits in a slot given to llvm.gcroot, and is loaded again
; afterwards, because its object may have moved.

%cell = type { i8*, i64 }

@cell_type = external global i8

declare void @llvm.gcroot(i8**, i8*)
declare i8* @ebb_new(i8*, i8*)
declare void @ebb_store(i8*, i8**, i8*)

define internal i8* @range(i8* %thread, i64 %n) gc "shadow-stack" {
entry:
  %rest.root = alloca i8*
  call void @llvm.gcroot(i8** %rest.root, i8* null)
  %is.empty = icmp eq i64 %n, 0
  br i1 %is.empty, label %empty, label %more

empty:
  ret i8* null

more:
  %fewer = sub i64 %n, 1
  %rest = call i8* @range(i8* %thread, i64 %fewer)
  store i8* %rest, i8** %rest.root
  %object = call i8* @ebb_new(i8* %thread, i8* @cell_type)
  %rest.now = load i8*, i8** %rest.root
  ; A fresh object takes plain stores.
  %cell = bitcast i8* %object to %cell*
  %next.slot = getelementptr %cell, %cell* %cell, i32 0, i32 0
  store i8* %rest.now, i8** %next.slot
  %value.slot = getelementptr %cell, %cell* %cell, i32 0, i32 1
  store i64 %n, i64* %value.slot
  ret i8* %object
}

; No safepoint, so no roots.
define internal i64 @sum(i8* %list) {
entry:
  %is.empty = icmp eq i8* %list, null
  br i1 %is.empty, label %empty, label %more

empty:
  ret i64 0

more:
  %cell = bitcast i8* %list to %cell*
  %fields = load %cell, %cell* %cell
  %next = extractvalue %cell %fields, 0
  %value = extractvalue %cell %fields, 1
  %rest = call i64 @sum(i8* %next)
  %total = add i64 %value, %rest
  ret i64 %total
}

define i64 @program(i8* %thread, i64 %n) gc "shadow-stack" {
entry:
  %list.root = alloca i8*
  call void @llvm.gcroot(i8** %list.root, i8* null)
  %list = call i8* @range(i8* %thread, i64 %n)
  store i8* %list, i8** %list.root
  %tail = call i8* @range(i8* %thread, i64 %n)
  %list.now = load i8*, i8** %list.root
  %next.slot = bitcast i8* %list.now to i8**
  call void @ebb_store(i8* %thread, i8** %next.slot, i8* %tail)
  %total = call i64 @sum(i8* %list.now)
  ret i64 %total
}
