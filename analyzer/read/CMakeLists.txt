target_sources(hangar_analyzer PRIVATE hangar_dump.c input.c readers.c)
