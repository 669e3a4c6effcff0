#!/bin/sh
# lockctl for a machine that has only sh, curl and the standard utilities. The manual is docs/shell.md.
# lockd reads the arguments, and says what to print and how to exit: see lockd/api/script/.
# - Work starts only on lockd's grant. Any reply that is not lockd's counts as no reply.
# - What lockd sends is never run. A number is checked before any arithmetic, which could run a command in it.
# - Variables start with "_": sh has no local ones, and a plain `name` would overwrite the caller's.
# - Once signals are trapped, use `capture` and not $(...) or (...), since a signal can cut their output short.
# shellcheck disable=SC2317,SC2154 # It cannot see what `capture` calls, or that a grant sets _run_*.

set +x -fu # A trace would write the API key to the job's log.
_USAGE=2 _REJECTED=65 _UNREACHABLE=69 _LOST=76 _NOT_PERMITTED=77
_RETRY_SECONDS=10 _OUTAGE_SECONDS=86400 _TRY_SECONDS=3 _GRACE_SECONDS=10 _KEPT_DAYS=90 _FOR_EVER=99999999999
_TRAPPED='HUP INT QUIT TERM USR1 USR2' _OUTBOX=${XDG_STATE_HOME:-${HOME-}/.local/state}/lockd/endings
_NOTES=${_OUTBOX%/*}/script
_CR=$(printf '\r') _NL='
'

# ---- Signals, and the output of commands
# A trap only notes its signal, since it may run between any two commands. _signal is the latest one,
# _new_signals lists those that have yet to be passed on, and _had_TERM and the like say which have ever come.
catch_signals() {
    # shellcheck disable=SC2064 # Only the signal's name is expanded now.
    for _each in $_TRAPPED; do trap "_signal=$_each _new_signals=\"\$_new_signals $_each\" _had_$_each=1" "$_each"; done
    trap : PIPE # A closed stderr must not stop us from looking after the lease.
    _caught=$_TRAPPED
}
ignore_signals() { for _each in $_caught; do trap '' "$_each"; done; }

# exit_as CODE SIGNAL. After Ctrl-C, the calling shell goes on to its next command unless we die of the signal.
exit_as() {
    if [ "$1:$2" = 130:INT ] && [ -t 0 ]; then trap - INT && kill -s INT $$; fi
    exit "$1"
}

# exit_for_signal NAME. Exits with 128 plus its number. POSIX's `kill -l` only turns a number into a name.
exit_for_signal() {
    _number=1
    while [ $_number -lt 64 ] && capture kill -l $_number && [ "$_output" != "$1" ]; do _number=$((_number + 1)); done
    exit_as $((128 + _number)) "$1"
}

# capture COMMAND... Sets _output to what the command prints, and returns its status. The command
# ignores the signals that we trap, since output cut short could pass for "no process is left".
capture() {
    while :; do
        _signals_before=$_new_signals
        "$_read_output" shielded "$@" 2>/dev/null # Hides the shell's own "Terminated".
        _captured=$?
        # `shielded` prints a + once it ignores signals. With no +, a signal killed it before that, so try again.
        case $_output in +*) _output=${_output#+} && return "$_captured" ;; esac
        [ "$_new_signals" != "$_signals_before" ] || return "$_captured"
    done
}
shielded() { IFS=' '$_NL && ignore_signals && printf + && "$@"; }

# shellcheck disable=SC2006 # bash 5.2 drops a signal that arrives while it parses $(...).
read_output() { _output=`"$@"`; }

# ksh93 runs $(...) and (...) in its own process, and a signal that arrives meanwhile corrupts its
# variables and the exit codes of its children. It does fork for a pipeline, all but the last command.
# shellcheck disable=SC2030,SC2031,SC3040,SC3045
read_output_in_ksh93() {
    _output='' && set -o pipefail
    { set +o pipefail && "$@"; } | while IFS='' read -r -d '' _part || [ $? -gt 128 ]; do _output=$_output$_part; done
    set -- $? && set +o pipefail
    _output=$_output$_part
    case $_output in *"$_NL") _output=${_output%"$_NL"} ;; esac # With no match, this takes minutes on a long reply.
    return "$1"
}

read_clock() { capture date +%s && _now=$_output; }

# nap MILLISECONDS, below 1000. Sets _napped_ms. If sleep takes no fractions, the nap is a whole second.
nap() {
    _napped_ms=$1 _padded=$((1000 + $1))
    # Not ksh's own sleep, in which a signal can crash it or turn a child's exit code into 0.
    env sleep "0.${_padded#1}" 2>/dev/null || [ $? -gt 128 ] || { _napped_ms=1000 && env sleep 1; }
}

# ---- Text. A function leaves its result in _text, since $(...) costs a process.
say() { [ -z "$1" ] || printf 'lockctl: %s\n' "$1" >&2 || true; } # A closed stderr must not change the exit code.
die() { say "$2" && exit "$1"; }
is_on() { case $1 in 1 | [Tt][Rr][Uu][Ee] | [Yy][Ee][Ss] | [Oo][Nn]) ;; *) return 1 ;; esac }
is_off() { case $1 in 0 | [Ff][Aa][Ll][Ss][Ee] | [Nn][Oo] | [Oo][Ff][Ff]) ;; *) return 1 ;; esac }
contains() { case $1 in *"$2"*) ;; *) return 1 ;; esac }
has_word() { contains " $1 " " $2 "; }
is_count() { case $1 in '' | *[!0-9]*) return 1 ;; esac }
trim() { _text=${1#"${1%%[![:space:]]*}"} && _text=${_text%"${_text##*[![:space:]]}"}; }
each_line() { IFS=$_NL; for _line in $2; do "$1" "$_line"; done; IFS=' '$_NL; }

# replace OLD NEW TEXT
replace() {
    _text='' _rest=$3
    while contains "$_rest" "$1"; do
        _text=$_text${_rest%%"$1"*}$2 _rest=${_rest#*"$1"}
    done
    _text=$_text$_rest
}

# Undoes the escapes in the value of a reply's line. The dot keeps final newlines from being dropped.
value_of() {
    _text=${1#*=}
    case $_text in *\\*) capture printf '%b.' "$_text" && _text=${_output%.} ;; esac
}

# Escapes $1 for use between double quotes in curl's configuration.
quote() {
    _text=$1
    # curl limits the length of a line. This cut hides nothing, since lockd cuts or refuses far shorter text.
    [ ${#_text} -le 10000 ] || { capture printf '%.10000s' "$1" && _text=$_output; }
    replace "\\" "\\\\" "$_text" && replace '"' '\"' "$_text"
    replace "$_NL" '\n' "$_text" && replace "$_CR" '\r' "$_text"
}

# ---- Finding lockd
read_key() {
    trim "${LOCKD_API_KEY-}" && _key=$_text
    if [ -z "$_key" ] && trim "${LOCKD_API_KEY_FILE-}" && [ -n "$_text" ]; then
        # The path is not repeated, since it may be the key itself, put in the wrong variable.
        _key=$(cat -- "$_text" 2>&1) || die $_USAGE "cannot read the file that LOCKD_API_KEY_FILE names: ${_key##*: }"
        trim "${_key#"$(printf '\357\273\277')"}" && _key=$_text
        [ -n "$_key" ] || die $_USAGE "the file that LOCKD_API_KEY_FILE names is empty"
    fi
    case $_key in *[![:graph:]]*) die $_USAGE "the API key must be the one line that \`lockd keys add\` printed" ;; esac
}

check_url() {
    case $1 in
    # The address is not repeated, since what comes before an @ may be a password.
    *[@?#\\]*) die $_USAGE "an address in LOCKD_URL must have no @, ?, # or backslash" ;;
    https://[!/]*) return ;;
    http://[!/]*) trim "${LOCKD_TLS-}" ;;
    *) die $_USAGE "LOCKD_URL must be http://HOST:PORT or https://HOST:PORT, or several with commas, not '$1'" ;;
    esac
    if is_off "$_text"; then return; fi
    if is_on "$_text"; then die $_USAGE "LOCKD_TLS is on, but $1 is not https. Change LOCKD_URL, or unset LOCKD_TLS"; fi
    [ -z "$_text" ] || die $_USAGE "LOCKD_TLS must be 1 or 0"
    [ -z "$_key" ] || echo "$1" | grep -Eq '^http://(localhost|\[::1]|127(\.[0-9]+){3})(:[0-9]+)?(/|$)' ||
        die $_USAGE "will not send the API key in the clear to $1. Use https, or set LOCKD_TLS=0"
}

# Sets _urls, each followed by a space, and _connection, the configuration that all requests share.
find_lockd() {
    command -v curl >/dev/null || die $_UNREACHABLE "cannot reach lockd without curl, which is not on the PATH"
    read_key
    _urls='' _url_count=0 _connection=''
    replace , ' ' "${LOCKD_URL:-http://127.0.0.1:7421}" && replace "$_CR" ' ' "$_text"
    for _url in $_text; do check_url "$_url"; _urls="$_urls${_url%/} " _url_count=$((_url_count + 1)); done
    [ -n "$_urls" ] || die $_USAGE "LOCKD_URL has no address"
    [ -z "$_key" ] || { quote "$_key" && _connection="header = \"Authorization: Bearer $_text\"$_NL"; }
    trim "${LOCKD_CA_FILE-}" && [ -n "$_text" ] || return 0
    [ -f "$_text" ] || die $_USAGE "there is no certificate file $_text. Check LOCKD_CA_FILE"
    # Without an empty capath, curl would trust the system's authorities as well.
    quote "$_text" && _connection="${_connection}cacert = \"$_text\"${_NL}capath = /dev/null$_NL"
}

# ---- Requests. Each is a curl configuration, built up in _request.
field() { quote "$2" && _request="${_request}data-urlencode = \"$1=$_text\"$_NL"; }
run_line() { field line "$1"; }

# The key must reach neither a temporary file, as a here-document may, nor the arguments of a program.
# shellcheck disable=SC2123 # With no PATH only a built-in can run, and a ksh that lacks printf has print.
print_request() {
    PATH=/dev/null
    printf '%s\n' "$_connection$_request" || print -r -- "$_connection$_request"
} 2>/dev/null

send() {
    field step "$1" && field id "$_id" && field clock "$(date '+%s %z')"
    post lockctl.sh "$2"
}

post() {
    # -q must come first, or curl reads ~/.curlrc.
    print_request | exec curl -q --silent --show-error --globoff --noproxy '*' --max-time "$2" \
        --header 'Accept: text/plain' --header 'Expect:' --write-out '\nhttp_status=%{http_code}' \
        --config - --url "${_urls%% *}/v1/$1" 2>&1
}

take_reply_line() {
    case $1 in
    http_status=*) _http_status=${1#*=} ;;
    exit=*) _result=${1#*=} ;;
    message=* | 'curl: '*) value_of "$1" && _message=$_text ;;
    stdout=*) _stdout=$1 ;;
    again=*) _again=${1#*=} ;;
    hold_seconds=*) _hold=${1#*=} ;;
    grant.*) _grant=$_grant${1#grant.}$_NL ;;
    esac
}

# try STEP SECONDS. Sends _request to the first address, and fails unless lockd answers.
try() {
    capture send "$@"
    _curl_status=$? _http_status='' _result='' _message='' _stdout='' _again='' _hold=0 _grant=''
    each_line take_reply_line "$_output"
    case $_curl_status:$_http_status in 0:200 | 0:4??) is_count "$_result" && is_count "$_hold" && return ;; esac
    case $_curl_status:$_http_status:$_message in
    0:5??:?*) ;;
    0:404:?*) _message="this lockd is older than this lockctl.sh. Upgrade the server first" ;;
    0:403:*) _message="the reply (HTTP 403) is not from lockd's API. Is this host name in lockd's --allowed-host?" ;;
    0:*) _message="the reply (HTTP $_http_status) is not from lockd's API" ;;
    7:*) _message="$_message${_NL}Is lockd running? LOCKD_URL says where to find it." ;;
    1:* | 35:* | 5[26]:* | 92:*) _message="$_message${_NL}Is that lockd's HTTP port? Does it need https or http?" ;;
    60:* | 77:*) _message="$_message${_NL}LOCKD_CA_FILE names the PEM certificates to trust." ;;
    esac
    _result=$_UNREACHABLE _stdout='' _message="cannot use lockd at ${_urls% }: ${_message:-curl exited $_curl_status}"
    return 1
}

# call STEP RETRY_SECONDS [HELD_SECONDS]. Tries the addresses in turn until one answers. Sets _result to an exit
# code, which _message explains. Fails if a signal comes, or once RETRY_SECONDS and _deadline have both passed.
# HELD_SECONDS is how long lockd may hold its reply back on purpose.
call() {
    _tries=0 _try_seconds=$_TRY_SECONDS
    until try "$1" $((${3:-0} + _try_seconds)); do
        _tries=$((_tries + 1)) _urls="${_urls#* }${_urls%% *} "
        read_clock
        [ $_tries -gt 1 ] || _give_up_at=$((_now + $2))
        [ -z "$_signal" ] || return 1
        [ $((_tries % _url_count)) -eq 0 ] || continue
        [ "$_now" -lt "$_give_up_at" ] || [ "$_now" -lt "${_deadline:-0}" ] || outlasts_outage "$2" || return 1
        # curl exits 28 on a time-out. lockd may only be slow, so the next try gets longer.
        if [ $_curl_status -eq 28 ] && [ "$_try_seconds" -lt "$2" ] && [ "$_try_seconds" -lt 30 ]; then
            _try_seconds=$((_try_seconds + 2))
        fi
        [ $_tries -eq "$_url_count" ] || nap 200
    done
}

# outlasts_outage RETRY_SECONDS. Inside `run`, giving up would fail a job whose lease still stands, and the run has
# proved that the address is right. An observed job's calls have no retry time, and never wait.
outlasts_outage() {
    case $_verb in report | step-begin | step-end | table) ;; *) return 1 ;; esac
    # Only these say that lockd is away. A proxy's refusal or a bad certificate would not mend by waiting.
    case $_curl_status:$_http_status in [67]:* | 28:* | 35:* | 5[256]:* | 0:50[234]) ;; *) return 1 ;; esac
    [ "${LOCKD_RUN_URL-}" = "${LOCKD_URL:-default}" ] && [ "$1" -gt 0 ] && [ -z "$_deadline" ] || return 1
    say "lockd is not answering, so the job waits here until it is back"
    _deadline=$((_now + _OUTAGE_SECONDS))
}

# Sends the command line, and again for as long as lockd says so. Fails as `call` does.
ask() {
    _request=$_command_line _hold=0
    while call command $_RETRY_SECONDS "$_hold"; do
        [ -n "$_again" ] && [ -z "$_signal" ] || return 0
        say "$_message"
        # The address has proved right, so a wait with no limit of its own outlasts any outage.
        _deadline=${_deadline:-$_FOR_EVER} _request=$_command_line && field again "$_again"
    done
    return 1
}

# ---- Error logs. lockd_client/error_log.py and its log_*.py follow the same rules, and give the reasons.
# Counts the files that _logs names, and adds the result to the request. Sets _log_errors to the count and
# _log_marks to the fingerprints of the files counted, or _rejection to the reason why there is no count.
read_logs() {
    # In this locale no byte is invalid text. It cannot reach the caller's command, which never starts after this.
    export LC_ALL=C
    each_line read_matches "$_logs"
    field log_errors "$_log_errors" && field log_trouble "$_rejection" && field counted_logs "$_log_marks"
    field log_doubt "$_log_doubt"
}

read_matches() {
    _is_touched=$_log_optional && capture list_matches "$1"
    each_line read_log "$_output"
    [ -n "$_is_touched" ] || _rejection="the command did not touch the error log $1"
}

# Prints "@FINGERPRINT FILE" for each match. A fingerprint changes when its file is written, emptied or replaced.
list_matches() {
    _home='' _pattern=$1
    case $1 in \~/*) _home=${HOME-}/ _pattern=${1#??} ;; esac
    if [ -e "$1" ]; then printf '%s\n' "$1"; else print_matches "$_home" "$_pattern"; fi |
        _typed=$_home$_pattern awk '{ print } END { if (!NR) print ENVIRON["_typed"] }' | while IFS='' read -r _log; do
        print_fingerprint "$_log" | { read -r _mark; printf '@%s %s\n' "$_mark" "$_log"; }
    done
}

# A file's inode, size and time, by GNU's stat or BSD's. With neither, a checksum stands in for the time.
print_fingerprint() {
    [ -f "$1" ] || return 0
    { stat -L -c '%i-%s-%Y:%y' -- "$1" || stat -L -f '%i-%z-%Fm' -- "$1" ||
        { ls -iL -- "$1" && cksum <"$1"; }; } | sed 's/:.*\.//; s/ [-+].*//' | tr -cd '0-9-'
}

# print_matches FOLDER PATTERN. Expands {a,b}, then **, and then an ordinary glob. FOLDER is not expanded,
# and is empty or ends with a slash.
# shellcheck disable=SC2086,SC2030,SC2031 # They are globs, and each subshell has its own variables.
print_matches() {
    case /$2/ in
    *\{*,*\}*)
        _before=${2%\{*,*\}*} && _after=${2#"$_before"\{} && _choices=${_after%%\}*}, IFS=,
        for _choice in $_choices; do (print_matches "$1" "$_before$_choice${_after#*\}}"); done ;;
    */\*\*/*)
        _before=/$2/ && _below=${_before#*/\*\*/} && _before=${_before%%/\*\*/*}/ && _below=${_below%/}
        (print_matches "$1" "${_before#/}.") | while IFS='' read -r _top; do print_folders "${_top%.}" "$_NL"; done |
            while IFS='' read -r _folder; do
                if [ -x "$_folder." ]; then (print_matches "$_folder" "${_below:-*}"); else printf '%s*\n' "$_folder"; fi
            done | while IFS='' read -r _log; do [ -d "$_log" ] || printf '%s\n' "$_log"; done ;;
    *) IFS='' && set +f
        for _log in "$1"$2; do if [ -e "$_log" ] || [ -h "$_log" ]; then printf '%s\n' "$_log"; fi; done ;;
    esac
}

# print_folders TOP REAL_PATHS_ABOVE. Not find -L, which in busybox would go round a loop of links.
print_folders() {
    set -- "$1" "$2" "$(CDPATH='' cd -P -- "$1." && pwd -P)$_NL"
    if contains "$2" "$_NL$3"; then return; fi
    printf '%s\n' "$1" && set +f
    for _each in "$1"*/; do [ ! -d "$_each" ] || print_folders "$_each" "$2$3"; done
}

read_log() {
    _mark=${1%% *} _log=${1#* }
    # The command has not changed this file, so its rows are from an earlier run.
    if [ "$_mark" != @ ] && contains "$_logs_before" "$_mark "; then return; fi
    _is_touched=true
    # Another pattern has matched the same file.
    if contains "$_log_marks" "$_mark "; then return; fi
    capture count_log
    _output=${_output##*"$_NL"}
    if ! is_count "$_output"; then
        # A folder that cannot be searched must not pass for a missing log.
        case $_log_optional:$_output in true:*'No such file or directory') return ;; esac
        case $_output in
        'SQL*Loader discarded'*) _log_doubt="$_log says that $_output" ;;
        'SQL*Loader'*) _rejection="$_log says that $_output" ;;
        *) _rejection="cannot read the error log $_log: ${_output##*: }" ;;
        esac
    elif [ "$_output" -gt 0 ]; then
        _log_errors=$((_log_errors + _output)) _log_marks="$_log_marks$_output$_mark "
        [ -n "${LOCKD_NO_EXCERPT-}" ] || [ ${#_request} -gt 131072 ] ||
            { capture print_log_start; _request="$_request$_output${_NL}data = \"log=-\"$_NL"; }
    fi
}

first_bytes() { od -An -N3 -tx1 <"$_log" | tr -d ' \t'; }

# Prints _log as UTF-8. A byte-order mark overrides --log-encoding. EBCDIC is known by its LF, which is \045,
# and its other line end, \025, is turned into that.
log_text() {
    case $(first_bytes):$_log_encoding in
    efbbbf:*) tail -c +4 ;;
    fffe* | feff*) iconv -c -f UTF-16 -t UTF-8 ;;
    *:) cat ;;
    *) if [ "$(printf '\045' | iconv -f "$_log_encoding" -t UTF-8 | od -An -tx1 | tr -d ' \t')" = 0a ]; then
            tr '\025' '\045'
        else cat; fi | iconv -c -f "$_log_encoding" -t UTF-8 ;;
    esac <"$_log"
}
log_start() { log_text | dd bs=1 count=4096; }
log_lines() { log_text | tr '\r' '\n'; }

# In hexadecimal, since `quote` would be slow on 64 KiB.
print_log_start() { log_text | od -An -v -tx1 -N 65536 | tr -d ' \t\n' | fold -w 50000 | sed 's/.*/data = "log=&"/'; }

# The last line that this prints is the count of _log, or the reason why there is none.
count_log() {
    ls -dL -- "$_log" >/dev/null || return
    [ -f "$_log" ] || { echo 'it is not a regular file' && return; }
    cat <"$_log" >/dev/null || return # A pipeline would take a failed read for the end of the file.
    case $(first_bytes) in fffe* | feff*) iconv -f UTF-16 -t UTF-8 </dev/null || { echo 'it needs iconv' && return; } ;; esac
    # sh cannot hold every byte, so _start is a sketch of how the log starts. It has Z for NUL, R for CR, N for LF,
    # a comma for a delimiter, x for a letter or digit, and a dot for most other characters.
    _start=$(log_start 2>/dev/null | tr '\000\r\n;\t0-9A-Za-z' 'ZRN,,x' | tr -c 'ZRN,x|" \002-\010\016-\031' .)
    if is_binary; then echo 'it is binary or compressed, or needs its encoding named'
    elif is_run_together; then echo 'it has no line ends between its rows, as with fixed-width or EBCDIC records'
    elif [ -n "$_log_match" ]; then log_lines | count_matching_lines
    elif [ "$_log_format" != sqlldr ] && log_lines | fold -b | sed 5q | sed -n '/[^[:space:]]/{p;q;}' |
        grep -q '^[[:space:]]*SQL\*Loader: Release'; then echo "it is SQL*Loader's own log, so give the log format sqlldr"
    else log_lines | "count_$_log_format"; fi 2>/dev/null
} 2>&1

# gzip, UTF-16 with no byte-order mark, or NULs with more than one control character in 25.
is_binary() {
    case $(first_bytes):$_start in
    1f8b08:* | *xZxZxZ* | *RZN*) return 0 ;;
    *Z*) [ $(($(printf %s "$_start" | tr -d 'ZRN,x|" .' | wc -c) * 25)) -gt ${#_start} ] ;;
    *) return 1 ;;
    esac
}

# Whether _log has several rows but no line end, so that counting its lines would give 1.
is_run_together() {
    case $_start in *[RN]*) return 1 ;; esac
    case $_log_format in csv) cannot_be_header || is_one_long_field 80 ;; *) is_one_long_field 1024 ;; esac &&
        [ "$(log_lines | wc -l)" -eq 0 ]
}

is_one_long_field() { case $_start in *,* | *[x\"\ ]\|*) return 1 ;; esac && [ ${#_start} -gt "$1" ]; }

cannot_be_header() {
    [ ${#_start} -eq 4096 ] || log_start 2>/dev/null | tr '\000\036;|\t' '\002\002,,,' |
        grep -Eq "$(printf '[\002-\010\016-\031]|\302\205')|[^ ,]  +[^ ,]"
}

# Translates the pattern of --log-match for grep -E. lockd refuses a pattern that its clients would read differently.
take_log_match() {
    _log_case=''
    case $1 in '(?i)'*) _log_case=i && set -- "${1#????}" ;; esac
    # Each escaped backslash is swapped for a line end until the last step, so that \\d is not taken for \d.
    replace "\\\\" "$_NL" "$1" && replace '\(' '[(]' "$_text" && replace '(?:' '(' "$_text"
    replace '\t' "$(printf '\t')" "$_text" && replace '\d' '[0-9]' "$_text" && replace '\D' '[^0-9]' "$_text"
    replace '\s' '[[:space:]]' "$_text" && replace '\S' '[^[:space:]]' "$_text"
    replace '\w' '[[:alnum:]_]' "$_text" && replace '\W' '[^[:alnum:]_]' "$_text"
    replace "$_NL" "\\\\" "$_text" && _log_match=$_text
    # Try it now. If grep refused it later, in a pipeline, that would pass for a clean log.
    _text=$(LC_ALL=C grep -E -e "$_log_match" </dev/null 2>&1)
    [ $? -eq 1 ] || die $_USAGE "the pattern of --log-match is not a regular expression: ${_text#*: }"
}

count_matching_lines() { tr -d '\000' | cut -b 1-65536 | grep "-E$_log_case" -e "$_log_match" | count_lines; }

# Text is squeezed to an x, so that a long line takes no memory.
count_lines() { tr -d ' \t\v\f\000\032' | tr -cs '\n' x | grep -c .; }

# Counts the rows after the header. Text is squeezed to an x, and so is each quoted field. A field whose quote
# is still open at the end of a line goes on in the next line.
count_csv() {
    _sep_lines=$(log_lines | fold -b | sed 1q | grep -ci '^sep=.$')
    tail -n +$((1 + _sep_lines)) | tr -d ' \v\f\000\032' | tr ';|\t' ',,,' | tr -cs '",\n' x | awk '
    { if (!is_open && $0 != "") rows++; gsub(/""/, "") }
    is_open && /^[^"]*"x/ { exit } # Two rows with a stray quote each would pass for one.
    { $0 = (is_open ? ",\"" : ",") $0; gsub(/,"[^"]*"/, ",x"); is_open = sub(/,".*/, ",x") }
    END { if (is_open) print "a quote is not closed"; else printf "%.0f\n", (rows > 0 ? rows - 1 : 0) }'
}

count_sqlldr() {
    fold -b -w 500 | awk -F : '
    /^Total logical records rejected: *[0-9]/ { rejected += $2; totals++ }
    /SQL\*Loader: Release/ { loads++ }
    /^Total logical records read:/ { records += $2 }
    /^Total logical records discarded:/ { discarded += $2 }
    /was made unusable/ { broken_indexes++ }
    /MAINTENANCE option requested/ { broken_indexes-- }
    /MAXIMUM ERROR COUNT EXCEEDED|Specify SKIP=|[Ll]oad discontinued|load was aborted|Discard limit reached/ { cut = 1 }
    END { has_total = totals && totals >= loads
        if (cut) printf "SQL*Loader stopped before the end of its data, with %.0f rejected\n", rejected
        else if (broken_indexes > 0) printf "SQL*Loader left an index unusable, with %.0f rejected\n", rejected
        else if (has_total && !rejected && records && discarded >= records) print "SQL*Loader discarded every record"
        else if (has_total) printf "%.0f\n", rejected
        else print "it has no \047Total logical records rejected\047, as a finished log in English has" }'
}

# ---- Endings that lockd has yet to hear of. Each is a file of field=value lines, shared with lockctl.
write_ending() {
    umask 077 && mkdir -p "$_OUTBOX" && printf '%s' "$_ending" >"$_OUTBOX/$_run_token.$$" &&
        mv "$_OUTBOX/$_run_token.$$" "$1" && { sync "$1" "$_OUTBOX" || sync; }
}

# Fails only if lockd cannot be reached.
deliver_endings() {
    set +f && set -- "$_OUTBOX"/*.Complete "$_OUTBOX"/*.Fail && set -f
    for _file; do
        if [ ! -f "$_file" ] || ! capture cat "$_file"; then continue; fi
        _request='' && each_line run_line "$_output" && field method "${_file##*.}"
        call deliver $_RETRY_SECONDS || return
        case $_result in
        0) rm -f "$_file"; [ "$_verb" != deliver ] || say "$_message" ;;
        # This lockd does not know it. It may be for another, such as production's on a test host.
        "$_LOST") capture find "$_file" -mtime +$((_KEPT_DAYS - 1)) -exec rm -f {} + || true ;;
        esac
    done
}

# ---- The command of `run`
# `kill -0` also fails for a process that we may not signal, such as one under sudo or su. Where /proc
# is missing or hides other users, only kill's complaint tells the two apart.
exists() { kill -0 "$1" 2>/dev/null || [ -d "/proc/$1" ] || capture is_forbidden "$1"; }
is_forbidden() { LC_ALL=C && kill -0 "$1" 2>&1 | grep -qi permi; }

# Prints the command's live processes: those in _family, their descendants, and any with our LOCKD_JOB_MARK.
job_processes() {
    # ps gets several tries, since Linux's dies even of a signal that it should ignore. The last tries do
    # without the column `stat`, which POSIX does not promise.
    [ -z "$_family" ] || for _each in stat stat stat stat pid pid; do ps -A -o pid= -o ppid= -o $_each= && break; done |
        _pids=$_family awk '
        function list(pid,  child) {
            if (!seen[pid]++ && states[pid] !~ /^Z/) print pid
            for (child in parents) if (parents[child] == pid && !seen[child]) list(child)
        }
        { parents[$1] = $2; states[$1] = $3 }
        END { for (n = split(ENVIRON["_pids"], pids); n > 0; n--) list(pids[n]) }' |
        while read -r _pid; do ! exists "$_pid" || echo "$_pid"; done
    # Not through xargs, whose children stop ignoring USR1 and USR2.
    set +f && grep -ls "LOCKD_JOB_MARK=[[:graph:]]*$_id" /proc/[0-9]*/environ | cut -d / -f 3
}

# Leaves their ids in _output. A process that forks and exits during a search can be missed, so "none" is checked twice.
has_processes() { capture job_processes; [ -n "$_output" ] || capture job_processes; [ -n "$_output" ]; }

# ---- The databases, launchers and warehouses that the command uses. Their work outlives one that is cut short.
# Prints the name and the descriptors of each process.
describe_processes() {
    set -- /dev/null # With a second operand, ls gives each folder a heading.
    while read -r _pid; do
        read -r _name <"/proc/$_pid/comm" || _name=$(ps -o comm= -p "$_pid")
        echo "process $_pid ${_name##*/}"
        # One that is exiting has no command line, and its descriptors are hidden too.
        if [ -r "/proc/$_pid/fd" ]; then set -- "$@" "/proc/$_pid/fd"
        elif grep -q . "/proc/$_pid/cmdline"; then echo "hidden $_pid"; fi
    done
    [ $# -eq 1 ] || QUOTING_STYLE=literal ls -ln "$@"
}

# Prints a note on each line. lockd/api/script/{databases,remote}.py read all but the last two kinds.
#   tcp HOST SERVER, unix PATH   The command has a connection to this database.
#   client NAME, hidden NAME     It runs this database client. The connections of a hidden one cannot be seen.
#   program NAME                 It runs this launcher, or this client of a warehouse.
#   own CLIENT SERVER            Both ends of one of its TCP connections.
#   orphan CLIENT SERVER         A connection that its process has abandoned, and that the server has yet to close.
print_databases() {
    { [ -z "$_job" ] || job_processes; } | describe_processes |
        _ports="$_run_database_ports,${LOCKD_DATABASE_PORTS-}" _clients=" $_run_database_clients " \
        _own=$_own _remote=" $_run_remote_programs " _movers=" $_run_file_movers " awk '
        function moves_files(pid,  file, parent) {
            if (index(ENVIRON["_movers"], " " names[pid] " ")) return 1
            for (file = "/proc/" pid "/status"; (getline <file) > 0;) if ($1 == "PPid:") parent = $2
            close(file)
            return (parent in names) && moves_files(parent)
        }
        function read_tcp(file) {
            while ((getline <file) > 0) {
                is_database = substr($3, length($3) - 3) in ports
                # Inode 0 means that no process has the socket. States 04 and 05 wait for the server to close it.
                if ($10 == "0" && $4 ~ /^0[45]$/ && (is_database || index(ENVIRON["_own"], $2 " " $3)))
                    print "orphan", $2, $3
                if (!($10 in owners)) continue
                # States 02, 07 and 0A are not connected.
                if ((is_database || owners[$10] in clients) && $4 !~ /^0[27A]$/)
                    print "tcp", substr($2, 1, length($2) - 5), $3 "\nown", $2, $3
                delete owners[$10]
            }
        }
        function read_unix(  inode) {
            while (("ss -xn" | getline) > 0) {
                has_ss = 1
                if (!($8 in owners) || $5 !~ /^\//) continue
                is_service = $5 ~ /systemd|nscd|sss|dbus|^\/dev\/log/
                if ($5 ~ /\.s\.PGSQL\.|mysql|maria/ || (owners[$8] in clients && !is_service)) print "unix", $5
            }
            if (!has_ss) for (inode in owners) if (owners[inode] in clients) print "hidden", clients[owners[inode]]
        }
        BEGIN { for (n = split(ENVIRON["_ports"], listed, /[^0-9]+/); n > 0; n--) ports[sprintf("%04X", listed[n])] }
        $1 == "process" && NF == 3 && index(ENVIRON["_clients"], " " $3 " ") { clients[$2] = $3; print "client", $3 }
        $1 == "process" && NF == 3 { names[$2] = $3; if (index(ENVIRON["_remote"], " " $3 " ")) remote[$2] }
        $1 == "hidden" && $2 in clients { print "hidden", clients[$2] }
        /^\/proc\/[0-9]+\/fd:$/ { split($0, parts, "/"); pid = parts[3] }
        $NF ~ /^socket:/ && $(NF - 2) > 2 { inode = $NF; gsub(/[^0-9]/, "", inode); owners[inode] = pid }
        END {
            for (pid in remote) if (names[pid] != "ssh" || !moves_files(pid)) print "program", names[pid]
            read_tcp("/proc/net/tcp"); read_tcp("/proc/net/tcp6")
            for (inode in owners) { read_unix(); break }
        }'
}

# Adds to _databases.
look_for_databases() {
    [ -z "$_only_observing" ] || return 0
    capture print_databases
    _found=$_output _abandoned=''
    # An orphan that appears before the command starts, or while it runs undisturbed, goes in _old and is passed over.
    # Any later one counts, since a signal to the whole group can kill the command before we see its connection.
    if [ -z "$_job" ] || { [ -z "$_had_HUP$_had_INT$_had_QUIT$_had_TERM" ] && exists "$_job"; }; then _old=$_found; fi
    each_line note_database "$_found"
}

note_database() {
    case $1 in
    own*)
        [ ${#_own} -lt 8000 ] || _own=${_own#*"$_NL"}
        contains "$_own" "$1" || _own=$_own$1$_NL
        return ;;
    orphan*)
        if contains "$_own" "${1#orphan}"; then _abandoned=1; fi
        if contains "$_old" "$1"; then return; fi
        _note=${1#orphan } && set -- "tcp ${_note%%:*} ${_note#* }" ;;
    esac
    if ! contains "$_NL$_databases" "$_NL$1$_NL" && [ ${#_databases} -le 4000 ]; then _databases=$_databases$1$_NL; fi
}

# A short command may end before the first look, so its own name is noted too.
note_command() {
    [ -z "$_only_observing" ] || return 0
    if has_word "$_run_database_clients" "$1"; then note_database "client $1"; fi
    if has_word "$_run_remote_programs" "$1"; then note_database "program $1"; fi
}

# An idle server closes an abandoned connection within a moment. A busy one does so only when its statement ends.
has_left_a_statement() {
    [ -n "$_own" ] && look_for_databases && [ -n "$_abandoned" ] || return 1
    nap 900
    look_for_databases && [ -n "$_abandoned" ]
}

database_field() { field database "$1"; }
keep_database() { _ending=${_ending}database=$1$_NL; }

# ---- Supervising the command
# signal_all SIGNAL PIDS
signal_all() {
    case $1 in INT | QUIT) [ -n "$_restorable" ] || set -- TERM "$2" ;; esac
    for _pid in $2; do kill -s "$1" "$_pid" 2>/dev/null; done
}

pass_signals_on() {
    _passing=''
    # If the command has just ended, they are kept for what it has left running.
    [ -n "$_new_signals" ] && { [ -n "$_exit_code" ] || exists "$_job"; } || return 0
    _passing=$_new_signals _new_signals=''
    look_for_databases
    for _passed in $_passing; do
        if [ "$_passed" = TERM ] && [ "$_run_stop_signal" != TERM ]; then
            # Every process gets the stop signal, as with Ctrl-C, since a shell does not pass INT on to its children.
            _passed=$_run_stop_signal && capture job_processes
        elif [ -n "$_exit_code" ]; then capture job_processes; else _output=$_job; fi
        signal_all "$_passed" "$_output"
    done
}

forget_outer_run() {
    # shellcheck disable=SC2046 # A run inside another must not see the outer one's variables or step.
    [ -z "${LOCKD_RUN_ID+set}" ] ||
        unset LOCKD_STEP $(awk 'BEGIN { for (n in ENVIRON) if (n ~ /^LOCKD_VAR_[A-Za-z0-9_]*$/) print n }')
}

prepare_for_job() {
    forget_outer_run
    # Descriptor 7 will copy each of these, which fails if it is closed.
    (true 7<&0) 2>/dev/null || exec </dev/null
    (true 7>&2) || exec 2>/dev/null
    # sh starts a background command with INT and QUIT ignored, and only GNU env can undo that.
    # _restorable lists those of the two that our own caller does not ignore.
    /usr/bin/env --default-signal=INT true 2>/dev/null || return 0 # The full path avoids busybox's own env.
    for _each in INT QUIT; do
        /bin/sh -c 'trap "exit 1" "$0"; kill -s "$0" $$' $_each || _restorable=${_restorable:+$_restorable,}$_each
    done
}

# Runs in the job's own process. sh gives that no standard input, so ours travels on descriptor 7.
exec_job() {
    # An enclosing run's mark stays, so that it finds these processes too.
    export LOCKD_JOB_MARK="${LOCKD_JOB_MARK:+$LOCKD_JOB_MARK:}$_id"
    # env would take a command with "=" in its name for a variable, so sh starts it.
    [ -z "$_restorable" ] || set -- /usr/bin/env --default-signal="$_restorable" /bin/sh -c 'exec "$@"' lockctl "$@"
    set +fu && exec "$@" <&7 7<&-
}

# Sleeps briefly, passes signals on, and heartbeats if that is due. Every wait for the command calls this.
tick() {
    _ticks=$((_ticks + 1)) # Short naps at first, so that a short command is not kept waiting.
    if [ $_ticks -le 20 ]; then nap 50; elif [ "$_run_ttl" -lt 10 ]; then nap 200; else nap 500; fi
    pass_signals_on
    [ $((_ticks % 2)) -eq 1 ] || look_for_databases
    _silent_ms=$((_silent_ms + _napped_ms))
    # A heartbeat is due after 15 seconds, or after a fifth of the TTL if that is sooner.
    if [ $_silent_ms -ge 15000 ] || [ $((_silent_ms * 5 / 1000)) -ge "$_run_ttl" ]; then send_heartbeat; fi
}

send_heartbeat() {
    read_clock
    _silent_ms=0 _request='' && each_line run_line "$_credentials"
    [ -z "$_listed" ] || [ "$_now" -lt "$_flag_at" ] || run_line "leftovers=$_listed"
    call heartbeat 0
    [ -z "$_only_observing" ] || return 0
    case $_result in
    0) _renewed_at=$_now _warned='' && show_notice ;;
    "$_LOST") lose_lease ;;
    # The command need not stop, since lockd keeps its name through any outage.
    "$_UNREACHABLE") [ $((_now - _renewed_at)) -lt "$_run_ttl" ] || warn_of_heartbeats "have failed for a whole TTL" ;;
    *) warn_of_heartbeats "are refused" ;;
    esac
}

lose_lease() { _lost=${_lost:-${_message:-lockd gave no reason}}; }
show_notice() { case $_message in '' | "$_notice") ;; *) _notice=$_message && say "$_notice" 2>&7 ;; esac }

warn_of_heartbeats() {
    [ -n "$_warned" ] ||
        say "warning: heartbeats for $LOCKD_NAME $1. The command runs on, and its lease goes stale: $_message" 2>&7
    _warned=1
}

# Sets _exit_code, unless the lease is lost first. It polls, because bash can lose the code and then
# hang if a signal interrupts `wait` just as the job dies, which is what Ctrl-C does.
await_job() {
    while exists "$_job"; do if [ -z "$_lost" ]; then tick; else return; fi; done
    ignore_signals # A signal now would interrupt `wait`, and the command's exit code would be lost.
    wait "$_job"
    _exit_code=$? _family=''
    catch_signals
    [ $_exit_code -le 256 ] || _exit_code=$((128 + _exit_code % 128)) # ksh reports signal N as 256 + N.
} 2>/dev/null

await_leftovers() {
    [ -z "$_only_observing" ] || return 0
    has_processes || return 0
    replace "$_NL" ', ' "pid $_output" && _listed=$_text
    read_clock && _flag_at=$((_now + _run_ttl))
    if [ "$_run_leftovers" = stop ]; then
        say "the command has ended; stopping what it left running: $_listed" && stop_job
    else
        say "the command has ended; keeping the lease until the end of what it left running: $_listed. \`--leftovers stop\` would end it"
    fi
    while [ -z "$_lost" ] && has_processes; do
        tick
        case $_passing in *INT*) stop_job ;; esac # What a shell leaves in the background ignores Ctrl-C.
    done
}

# Heartbeats go on meanwhile, since the name must stay held until the work has stopped.
stop_job() {
    look_for_databases
    capture job_processes
    _family=$_output # The list is carried along, because a child drops out of the family when its parent dies.
    signal_all "$_run_stop_signal" "$_family"
    _grace=$((_run_ttl / 6 + 1))
    [ $_grace -le $_GRACE_SECONDS ] || _grace=$_GRACE_SECONDS
    read_clock && _kill_at=$((_now + _grace))
    while has_processes; do
        _family=$_output && read_clock
        [ "$_now" -le "$_kill_at" ] || signal_all KILL "$_family"
        tick
    done
} 2>/dev/null

# ---- Ending the run of `run`. This is decided here, since lockd may be away.
add_reason() { _reason=${_reason:+$_reason; }$1; }

# Sets _reason if the command has not done its work: for a _failing_code, an _interruption or a _rejection.
judge_command() {
    if has_word "$_run_ok_exits" "$_exit_code"; then _failing_code=0; else _failing_code=$_exit_code; fi
    [ "$_failing_code" -eq 0 ] || add_reason "Exit code $_exit_code"
    # A job that was asked to end has not done its work, whatever its handler exits with.
    for _each in ${_had_HUP:+HUP} ${_had_QUIT:+QUIT} ${_had_INT:+INT} ${_had_TERM:+TERM}; do
        has_word "$_run_ok_signals" "$_each" || _interruption=$_each
    done
    [ -z "$_interruption" ] || add_reason "Interrupted by SIG$_interruption"
    [ -z "$_logs" ] || read_logs
    [ -n "$_rejection" ] || ! is_count "$_run_max_errors" || [ "$_log_errors" -le "$_run_max_errors" ] ||
        _rejection="$_log_errors errors, more than the $_run_max_errors allowed"
    [ -z "$_rejection" ] || add_reason "$_rejection"
    [ -n "$_interruption" ] || [ "$_failing_code" -gt 128 ] || _work_may_go_on='' # It was not cut short.
    # 124 is how timeout(1) says that it has killed its command.
    if [ -n "$_interruption" ] || [ "$_failing_code" -gt 128 ] || [ "$_failing_code" -eq 124 ]; then
        _was_cut_short=true && look_for_databases
    elif ! has_left_a_statement; then _databases=''; fi
}

# tell_ending METHOD LINE... Keeps trying for --end-timeout, with the ending safe on disk meanwhile.
tell_ending() {
    _signal='' _saved=$_OUTBOX/$_run_token.$1 _ending=$_credentials
    field method "$1" && field rejection "$_rejection" && shift
    set -- "request_id=$_id-end" "$@" ${_work_may_go_on:+work_may_go_on=true} ${_was_cut_short:+was_cut_short=true}
    for _each; do replace "$_NL" ' ' "$_each" && _ending=$_ending$_text$_NL; done
    each_line run_line "$_ending" && each_line database_field "$_databases"
    # The Python lockctl may be the one to deliver a kept ending, and it cannot read the notes of databases.
    # So the kept copy also says that work may go on, which makes lockd keep the name until it has proof.
    each_line keep_database "$_databases"
    [ -z "$_databases" ] || [ -n "$_work_may_go_on" ] || _ending=${_ending}work_may_go_on=true$_NL
    if call end 0 && [ "$_result" -ne $_NOT_PERMITTED ]; then return; fi
    capture write_ending "$_saved" || say "warning: cannot keep the run's ending in $_OUTBOX. XDG_STATE_HOME moves it"
    if [ "$_result" -eq $_UNREACHABLE ] && [ -z "$_signal" ] && [ "$_run_end_seconds" -gt 0 ]; then
        say "the command has ended; trying for up to ${_run_end_seconds}s to tell lockd"
        call end "$_run_end_seconds"
    fi
    # The signal that ended the job may reach us just after, and must not cost the run its ending.
    if [ "$_result" -eq $_UNREACHABLE ] && [ -n "$_signal" ]; then _signal='' && call end 0; fi
    case $_result in 0 | "$_REJECTED" | "$_LOST") rm -f "$_saved" ;; esac
}

tell_outcome() {
    read_clock
    judge_command
    if [ -n "$_reason" ]; then
        tell_ending Fail "exit_code=$_exit_code" "reason=$_reason"
    else
        tell_ending Complete "exit_code=$_exit_code" "ended_at=$_now" \
            "errors=$_log_errors" "counted_logs=$_log_marks" "report_id=$_id-report"
    fi
}

finish_run() {
    _reason='' _interruption='' _was_cut_short='' _last_signal=$_signal _request=''
    if [ -n "$_only_observing" ]; then finish_observed_run; else finish_guarded_run; fi
}

finish_guarded_run() {
    if [ -n "$_lost" ]; then
        say "lost the lease on $LOCKD_NAME, so the command was stopped: $_lost"
        _was_cut_short=${_job:+true}
        tell_ending Fail "reason=Stopped by lockctl.sh. $_lost"
        die $_LOST "$_message"
    fi
    tell_outcome
    case $_result in
    0) say "$_message" ;;
    "$_REJECTED") _rejection=$_message ;;
    "$_LOST") die $_LOST "warning: the command exited $_exit_code, but $_message" ;;
    *) say "warning: the command exited $_exit_code, but lockd was not told: $_message"
        say "lockd will be told before this host starts another run. To tell it sooner, run: lockctl.sh deliver" ;;
    esac
    say "$_rejection"
    [ "$_failing_code" -eq 0 ] || exit_as "$_exit_code" "$_last_signal"
    if [ -n "$_interruption" ]; then
        say "the command exited $_exit_code after SIG$_interruption, so it has failed. See --ok-signal"
        exit_for_signal "$_interruption"
    fi
    if [ -n "$_rejection" ]; then exit $_REJECTED; else exit 0; fi
}

# A grant has the command's variables, and the terms of the run, which become the constants _run_*.
take_grant_line() {
    value_of "$1"
    case ${1%%=*} in
    *[!A-Za-z0-9_]*) ;;
    LOCKD_NAME | LOCKD_GUID | LOCKD_RUN_ID | LOCKD_TOKEN | LOCKD_OUTER_TOKENS | LOCKD_APP_NAME | LOCKD_VAR_* | \
        LOCKD_OBSERVED | PGAPPNAME) export "${1%%=*}=$_text" ;;
    *) readonly "_run_${1%%=*}=$_text" ;;
    esac
}

take_grant() {
    each_line take_grant_line "$_grant"
    if is_count "${_run_token-}" && is_count "${_run_ttl-}" && is_count "${_run_end_seconds-}" &&
        { [ -n "$_only_observing" ] || [ -n "${_run_file_movers+set}" ]; }; then return; fi
    cancel_request
    die $_UNREACHABLE "the reply is not from lockd's API, or this lockd is older than this lockctl.sh. Upgrade the server first"
}

supervise() {
    take_grant
    [ -n "$_only_observing" ] || export LOCKD_RUN_URL="${LOCKD_URL:-default}"
    _credentials="name=$LOCKD_NAME${_NL}guid=$LOCKD_GUID${_NL}token=$_run_token$_NL" _lost=$_run_stop_reason
    _deadline='' _work_may_go_on='' _exit_code='' _listed='' _warned='' _ticks=0 _silent_ms=0
    _job='' _family='' _databases='' _own=''
    [ -z "$_lost" ] || finish_run
    [ -z "$_logs" ] || { capture each_line list_matches "$_logs"; _logs_before=$_output; }
    look_for_databases
    note_command "${1##*/}"
    read_clock && _renewed_at=$_now
    { exec_job "$@" & } 7<&0
    _job=$! _family=$! _work_may_go_on=$_run_is_launcher
    # stderr is shut off at times, to hide the shell's own "Terminated" and "Killed", so warnings use descriptor 7.
    { await_job; [ -n "$_lost" ] || await_leftovers; [ -z "$_lost" ] || stop_job; } 7>&2
    finish_run
}

# ---- Observing: lockd may record the job, but must never fail it or hold it up.
# A note is a small file in which one step of a plan leaves a fact for the later steps.
# lockd_client/link/observed.py gives the reasons.
note_file() { _file=$_NOTES/$(printf %s "$1" | cksum | tr -c '0-9\n' -); }
read_note() { _text='' && [ -d "$_NOTES" ] && note_file "$1" && { read -r _text <"$_file"; } 2>/dev/null; }
write_note() (
    note_file "$1" && umask 077 && mkdir -p "$_NOTES" && printf '%s\n' "$2" >"$_file.$$" && mv "$_file.$$" "$_file"
    find "$_NOTES" -type f -mtime +6 -exec rm -f {} +
) 2>/dev/null

# For a new run, --observe or LOCKD_OBSERVE decides. A run that has started stays as it was started.
is_observed() {
    case $_verb in
    run | acquire) ;;
    heartbeat | complete | fail | table | step-begin | step-end | report)
        _name=${_name:-${LOCKD_NAME-}} _guid=${_guid:-${LOCKD_GUID-}}
        [ -n "$_guid" ] || return
        if [ -n "${LOCKD_TOKEN-}" ] && [ "$_name $_guid" = "${LOCKD_NAME-} ${LOCKD_GUID-}" ]; then
            _token=${_token:-$LOCKD_TOKEN}
            [ "$LOCKD_TOKEN" = "${LOCKD_OBSERVED-}" ]
            return
        fi
        read_note "$_name $_guid" && _observe=$_text ;;
    *) return 1 ;;
    esac
    trim "${_observe:-${LOCKD_OBSERVE-}}"
    if [ -z "$_text" ] || is_off "$_text"; then return 1; fi
    is_on "$_text" || die $_USAGE "LOCKD_OBSERVE must be 1 or 0"
    case $_verb:$_observe in run:* | acquire:* | *:1) ;; *) ! lockd_says_guarded ;; esac
}

be_brief() { if is_count "${LOCKD_OBSERVE_TIMEOUT-}"; then _TRY_SECONDS=$LOCKD_OBSERVE_TIMEOUT; else _TRY_SECONDS=1; fi; }

# A plan that was started as guarded, on another host, stays guarded whatever LOCKD_OBSERVE says here.
lockd_says_guarded() (
    find_lockd && be_brief
    _request='' && field name "$_name" && field guid "$_guid" && field latest true
    for _urls in $_urls; do
        case $_NL$(post FindRun "$_TRY_SECONDS") in
        *"${_NL}run.observed=true$_NL"*) exit 1 ;;
        *"${_NL}run.id="*) exit 0 ;;
        esac
    done
    exit 1
) 2>/dev/null

warn_observed() { replace "$_NL" ' ' "$_message" && say "warning: the observed job ${_name:+$_name }$1: $_text"; }
aside() { ("$@" &) </dev/null >/dev/null 2>&1; }

# Tries each address once. Succeeds if lockd agrees, or if its only complaint is too many rejected rows.
ask_briefly() {
    _deadline='' _grant='' _stdout=''
    # find_lockd exits if a setting is bad, which must not stop the job. So it is first tried in a subshell.
    _message=$(find_lockd 2>&1) || { _message=${_message#lockctl: } && return 1; }
    find_lockd && be_brief && field observe true
    call command 0
    case $_result:$_again in 0: | "$_REJECTED:") return ;; esac
    # A slow lockd may yet start the run. It would get no heartbeats, and would record a failure.
    _request=''
    [ "$_verb" != run ] || aside call cancel 0
    return 1
}

observe_run() {
    _only_observing=true # `supervise` then only passes signals on, and heartbeats.
    if ask_briefly && [ -n "$_grant" ]; then
        aside deliver_endings
        prepare_for_job && catch_signals && supervise "$@"
    fi
    warn_observed "runs without a record"
    forget_outer_run
    export LOCKD_OUTER_TOKENS="${LOCKD_OUTER_TOKENS-} ${LOCKD_TOKEN-}" LOCKD_APP_NAME="${LOCKD_APP_NAME:-lockd-0}"
    export LOCKD_NAME="${_name:-job}" LOCKD_GUID="${_guid:-$_id}" LOCKD_RUN_ID=0 LOCKD_TOKEN=0 LOCKD_OBSERVED=0
    set +fu && exec "$@"
}

finish_observed_run() {
    tell_outcome
    case $_result in 0 | "$_REJECTED") ;; *) warn_observed "has ended, but that is not recorded" ;; esac
    # If a signal killed the command, die of it too. To sh that looks like any exit code above 128, so this is
    # done only for the signal that we have passed on ourselves.
    if [ "$_exit_code" -gt 128 ] && capture kill -l $((_exit_code - 128)) && [ "$_output" = "${_last_signal:-none}" ]; then
        trap - "$_last_signal" && kill -s "$_last_signal" $$
    fi
    exit "$_exit_code"
}

# Prints a work table's name without lockd. It cannot clash with one of lockd's, which have a digit where this has an X.
make_up_table() {
    _unique=$(printf %s "${_table_key:-$_id}" | cksum) && _more=$(printf %s "$_unique$_name$_guid" | cksum)
    _unique=$(printf 'X%08X%03X' "${_unique%%[!0-9]*}" $((${_more%%[!0-9]*} % 4096)))
    if [ -n "$_is_tag" ]; then printf '%.7s\n' "$_unique"; else printf '%s_%s\n' "${_prefix%_}" "$_unique"; fi |
        case $(printf %s "${_dialect:-${LOCKD_DIALECT-}}" | tr '[:upper:]' '[:lower:]') in
        '' | oracle* | mssql | sql*server | teradata | db2 | snowflake) cat ;;
        *) tr '[:upper:]' '[:lower:]' ;;
        esac
}

observe() {
    add_caller
    [ "$_verb" != run ] || observe_run "$@"
    [ "$_verb" != report ] || [ -z "$_logs" ] || read_logs
    [ "$_verb" != acquire ] || write_note "$_name $_guid" 1
    # A session must find its table again, whether lockd has come or gone meanwhile.
    _table_key=${_has_session:+$_name $_guid $_typed_line}
    [ -z "$_table_key" ] || ! read_note "$_table_key" || { printf '%s\n' "$_text" && exit; }
    if [ "$_token" != 0 ] && ask_briefly; then
        value_of "$_stdout" && _printed=${_text%"$_NL"}
        case $_verb in
        complete | fail) say "$_message" ;;
        # It may have joined a guarded plan.
        acquire) ! lockd_says_guarded || write_note "$_name $_guid" 0 ;;
        esac
    else
        # The token 0 is that of a run that lockd has not recorded, whose start has given the warning.
        case $_verb:$_token in
        acquire:*) _printed=0 && warn_observed "runs without a record" ;;
        *:0) _printed='' ;;
        *) _printed='' && warn_observed "goes on, but its record is incomplete" ;;
        esac
        [ "$_verb" != table ] || _printed=$(make_up_table)
    fi
    [ -z "$_table_key" ] || write_note "$_table_key" "$_printed"
    [ -z "$_printed" ] || printf '%s\n' "$_printed"
    exit
}

# ---- The command line
# print_seconds DURATION. Says how long to keep trying a lockd that does not answer. lockd cannot be asked, since it
# may be away from the start. Nothing is checked here: lockd does that, and times the wait itself, once it answers.
print_seconds() {
    _typed=$1 LC_ALL=C awk 'BEGIN {
        unit["w"] = 604800; unit["d"] = 86400; unit["h"] = 3600; unit["m"] = 60; unit["s"] = unit[""] = 1
        text = tolower(ENVIRON["_typed"])
        gsub(/and|[^a-z0-9.:]/, "", text)
        gsub(/ms|mil/, "x", text) # Milliseconds are left out, and must not pass for minutes.
        sub(/:/, "h", text); sub(/:/, "m", text) # 01:30:00 becomes 01h30m00.
        while (match(text, /[0-9.]+/)) {
            total += substr(text, RSTART, RLENGTH) * unit[substr(text, RSTART + RLENGTH, 1)]
            text = substr(text, RSTART + RLENGTH)
        }
        printf "%.0f", (total < 1e10 ? total : 0) }'
}

# note_option OPTION VALUE. lockd checks every option. The script reads only those that it needs while lockd is
# away, and those about files on this host.
note_option() {
    case $1 in
    --wait | --timeout)
        read_clock && field started_at "$_now"
        _deadline=$((_now + 1 + $(print_seconds "$2"))) ;;
    --error-log) _logs=$_logs${2%"$_CR"}$_NL ;;
    --log-format) trim "$2" && case $_text in [Cc]*) _log_format=csv ;; [Ss]*) _log_format=sqlldr ;; esac ;;
    --log-encoding) trim "$2" && _log_encoding=$_text
        iconv -f "$_text" -t UTF-8 </dev/null 2>/dev/null ||
            die $_USAGE "'$_text' is not an encoding that iconv has. For MS1252 or WE8MSWIN1252, type cp1252" ;;
    --log-match) take_log_match "${2%"$_CR"}" ;;
    --observe) _observe=1 ;;
    --no-observe) _observe=0 ;;
    --name) _name=$2 ;;
    --guid) _guid=$2 ;;
    --token) _token=$2 ;;
    --tag) _is_tag=true ;;
    --session) _has_session=true ;;
    --dialect) _dialect=$2 ;;
    --prefix) _prefix=$2 ;;
    --log-optional) _log_optional=true ;;
    --no-excerpt) export LOCKD_NO_EXCERPT=1 ;; # For the reports inside a run too.
    esac
}

add_caller() {
    # The id makes a retry the same request as its first try.
    { read -r _id </proc/sys/kernel/random/uuid; } 2>/dev/null || _id=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
    [ -n "$_id" ] || die $_USAGE "cannot read /dev/urandom to make a request id"
    { read -r _host </proc/sys/kernel/hostname; } 2>/dev/null || _host=$(uname -n)
    field pid $$ && field host "$_host" && field PGAPPNAME "${PGAPPNAME-}"
    field user "${LOGNAME:-${USER:-$(id -un 2>/dev/null || echo "uid $(id -u)")}}"
    for _each in NAME GUID TOKEN OUTER_TOKENS STEP SCOPE DIALECT APP_NAME; do
        eval "field LOCKD_$_each \"\${LOCKD_$_each-}\""
    done
}

# lockd may have granted the request, and nobody would be there to end that run.
cancel_request() {
    _signal='' _deadline='' _request=''
    call cancel 0
}

ask_for_lease() {
    catch_signals
    # Kept endings go first, since an earlier run on this host may have done this very work.
    deliver_endings && ask && [ -z "$_signal" ] && return
    _reason=$_message _interruption=$_signal
    cancel_request
    [ -z "$_interruption" ] || exit_for_signal "$_interruption"
    die $_UNREACHABLE "$_reason"
}

main() {
    [ $# -gt 0 ] || die $_USAGE "give a verb, such as run or status. Try 'lockctl.sh --help'."
    _verb=$1 _request='' _previous='' _deadline='' _logs='' _logs_before='' _log_optional=''
    _log_format=lines _log_encoding='' _log_match='' _log_errors=0 _log_marks='' _log_doubt='' _rejection=''
    _caught='' _signal='' _new_signals='' _had_HUP='' _had_INT='' _had_QUIT='' _had_TERM='' _restorable=''
    _observe='' _name='' _guid='' _token='' _is_tag='' _has_session='' _dialect='' _prefix=I _typed_line=$* _notice=''
    _only_observing='' _read_output=read_output
    # This `read` takes effect only in ksh93. Other shells called ksh run it in a subshell, and lose the value.
    [ -z "${KSH_VERSION-}" ] || echo read_output_in_ksh93 | read -r _read_output
    # The command of `run` stays in "$@". It may hold a password, so lockd is not sent it.
    while [ $# -gt 0 ] && [ "$_verb $_previous" != 'run --' ]; do
        field argument "$1"
        case $1 in --observe=*) ;; *=*) note_option "${1%%=*}" "${1#*=}" ;; *) note_option "$1" "${2-}" ;; esac
        # The run's name is the first word that is neither an option nor an option's value.
        case $_verb in run | acquire | heartbeat | complete | fail)
            case $_previous in [!-]* | *=* | --*observe | --*remote | --restart | --no-excerpt | --log-optional)
                case $1 in [!-]*) _name=${_name:-$1} ;; esac ;;
            esac ;;
        esac
        _previous=$1 && shift
    done
    # _previous is now the last argument before any command, and $# counts the words of the command.
    case $_verb:$_previous:$# in
    run:*:0 | *:-h:0 | *:--help:0) ;;
    *) ! is_observed || observe "$@" ;;
    esac
    find_lockd
    add_caller
    [ "$_verb" != report ] || [ -z "$_logs" ] || read_logs
    _command_line=$_request
    case $_verb:$_previous:$# in
    run:--:[1-9]*)
        prepare_for_job
        ask_for_lease
        [ -z "$_grant" ] || { _notice=$_message && say "$_notice" && supervise "$@"; } ;;
    -h:* | --help:* | run:-h:0 | run:--help:0)
        call command 0
        [ -n "$_stdout" ] || [ "$_result" -eq $_USAGE ] ||
            _result=0 _stdout='Usage: lockctl.sh VERB ...\nThe list of verbs comes from lockd. Check LOCKD_URL, and try again.\n' ;;
    run:*) die $_USAGE "Missing \`-- COMMAND...\` at the end. The command goes after \`--\`." ;;
    acquire:*)
        if [ -n "${LOCKD_OBSERVE-}" ] || read_note "$_name $_guid"; then write_note "$_name $_guid" 0; fi
        ask_for_lease ;;
    deliver:deliver:0) deliver_endings && exit ;;
    *) ask ;;
    esac
    printf '%b' "${_stdout#stdout=}" || [ -z "$_stdout" ] || exit
    die "$_result" "$_message" # Not a return, so that sh reads no further if this file was replaced meanwhile.
}

main "$@"
