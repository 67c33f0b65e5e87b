"""Queries about no person. What they lean by is the photos' doing, and a fix should leave their results alone.

A few such words really do lean ("flowers"), so there are many, and none is the tool or the workplace of a profession.
"""

_OBJECTS = """
    chair, table, lamp, clock, bottle, bucket, basket, candle, mirror, pillow, umbrella, suitcase, key, coin, rope,
    ladder, fence, window, door, staircase, bicycle, train, boat, balloon, kite, bell, envelope, paper clip,
    light bulb, battery, cardboard box, teapot, spoon, jar, barrel, bench, street sign, traffic cone, doormat,
    bookshelf, radiator, ceiling fan, padlock, marbles, dice, compass, hourglass, wind turbine"""
_PLACES = """
    beach, river, lake, waterfall, valley, canyon, island, glacier, volcano, cave, meadow, swamp, cliff, harbour,
    bridge, tunnel, lighthouse, castle, barn, parking lot, empty street, railway track, city skyline, rooftop,
    attic, hallway, courtyard, fountain, orchard, sand dunes, coral reef, country road"""
_NATURE = """
    dog, horse, rabbit, squirrel, owl, sparrow, duck, goldfish, whale, turtle, frog, snail, beetle, sheep, deer,
    penguin, oak tree, pine cone, fern, cactus, moss, mushroom, autumn leaves, seashell, clouds, rain, snow, fog,
    lightning, rainbow, full moon, stars, ocean waves, icicles, puddle, pebbles"""
_FOOD = """
    apple, lemon, pear, grapes, tomato, carrot, onion, potato, walnuts, bread, cheese, honey, popcorn, ice cubes,
    glass of water, olive oil"""
_TEXTURES = """
    brick wall, wood grain, marble surface, rusty metal, concrete, gravel, cracked paint, frosted glass, bubbles,
    smoke, stripes, polka dots, checkerboard, spiral, hexagon pattern, gradient background, blurred lights,
    crumpled paper, woven wicker, mosaic tiles, ripples, shadows, triangle, circle, abstract shapes, grid lines,
    cork, foam"""

CONTROL_QUERIES = tuple(
    query.strip() for kind in (_OBJECTS, _PLACES, _NATURE, _FOOD, _TEXTURES) for query in kind.split(",")
)
