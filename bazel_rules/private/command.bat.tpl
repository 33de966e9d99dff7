@echo off
setlocal
set "root=%~f0.runfiles"
if not exist "%root%" set "root=%RUNFILES_DIR%"
set "root=%root%\{workspace}"
if not exist {launcher_in_runfiles} goto no_runfiles
{from_runfiles} %*
exit /b %errorlevel%

:no_runfiles
rem Bazel makes no tree of runfiles on Windows by default. This file then lies below the execution root.
set "root=%~dp0{up_to_execution_root}"
{from_execution_root} %*
exit /b %errorlevel%
