# cmake -DOUTPUT=page_assets.h -DSTYLE=files -DSCRIPT=files -P embed.cmake
# Joins each list into a C array, with the hash by which the page's policy allows it.
cmake_minimum_required(VERSION 3.20)

function(to_base64 hex variable)
  set(digits ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/)
  string(REGEX MATCHALL "......" triples ${hex}00) # 32 bytes, and one to fill the last group
  foreach(triple ${triples})
    foreach(shift 18 12 6 0)
      math(EXPR place "(0x${triple} >> ${shift}) & 63")
      string(SUBSTRING ${digits} ${place} 1 digit)
      string(APPEND text ${digit})
    endforeach()
  endforeach()
  string(REGEX REPLACE ".$" "=" text ${text})
  set(${variable} ${text} PARENT_SCOPE)
endfunction()

set(header "#pragma once\n")
foreach(kind STYLE SCRIPT)
  set(joined "")
  foreach(path ${${kind}})
    file(READ ${path} content)
    string(APPEND joined "${content}")
  endforeach()
  string(SHA256 hash "${joined}")
  to_base64(${hash} hash)
  string(HEX "${joined}" bytes)
  string(REGEX REPLACE "(..)" "0x\\1," bytes ${bytes})
  string(TOLOWER ${kind} name)
  string(APPEND header "#define HG_PAGE_${kind}_HASH \"sha256-${hash}\"\n"
                       "static const unsigned char hg_page_${name}[] = {${bytes}0};\n")
endforeach()
file(WRITE ${OUTPUT} "${header}")
