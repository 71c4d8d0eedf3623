#compdef hardy
# The program itself says what may come next.
local -a lines offers
lines=(${(f)"$(${~words[1]} help --complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
offers=(${${lines:#:files}/$'\t'/:})
_describe -t arguments argument offers && [[ ${lines[(I):files]} -eq 0 ]] && return
if (( ${lines[(I):files]} )); then
    compset -P '*='
    _files
fi
